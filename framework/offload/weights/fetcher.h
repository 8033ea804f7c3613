// The threads that bring weights to a place. They choose neither what to bring nor what to evict.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "framework/io/internal.h"
#include "framework/offload/weights/weight_list.h"
#include "framework/offload/weights/weight_memory.h"

namespace paddle_lite::offload {

// One weight on its way.
struct Fetch {
  WeightId id = 0;
  // Its pinned copy, to upload from. With `fills_pinned` the Fetcher makes that, if it can.
  Tensor pinned = {};
  bool fills_pinned = false;

  // The outcome. With neither, nobody needed the weight yet and the pool had no room for it.
  // `pinned` is then empty, unless it has the weight's values.
  Tensor tensor = {};
  std::exception_ptr error = nullptr;
  bool has_read = false;  // From the files.
};

// Thread-safe.
class Fetcher {
 public:
  // `on_done` is called on one of its threads, with no lock held, and must not throw.
  Fetcher(const WeightList& weights, Place place, std::size_t budget, bool map,
          std::function<void(Fetch&&)> on_done);
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  ~Fetcher() { Stop(); }

  // Ends the threads, and abandons what is not done.
  void Stop();

  bool IsMapped(WeightId id) const { return memory_.IsMapped(weights_[id]); }

  // Takes the last reference to an evicted tensor or pinned copy, which is freed before any later
  // fetch takes memory. It changes nothing if it throws, and neither does Start.
  void Discard(Tensor& tensor);
  // Fetches run in the order of these calls, but those that somebody waits for come first.
  void Start(Fetch fetch, bool is_needed);
  void Hurry(WeightId id);

 private:
  enum class Stage { kQueued, kPreparing, kReading };
  struct Job {
    Fetch fetch;
    bool is_needed = false;
    std::size_t discards_before = 0;  // Of all time, when it was started.
    Stage stage = Stage::kQueued;
    std::vector<io::FileRange> pieces = {};
    std::size_t started = 0;  // Of the pieces.
    std::size_t finished = 0;
  };
  using Jobs = std::list<Job>;
  using Lock = std::unique_lock<std::mutex>;

  void Work();
  // These need the lock, and the last three let go of it while they work.
  Jobs::iterator FirstNotNeeded();
  Jobs::iterator NextWithWork();
  void Prepare(Job& job, Lock& lock);
  void ReadNextPiece(Job& job, io::PieceReader& reader, Lock& lock);
  void Finish(Jobs::iterator job, Lock& lock);

  // These run without it.
  std::vector<io::FileRange> TakeMemory(Fetch& fetch, bool is_needed);
  void ReadPiece(const Fetch& fetch, const io::FileRange& piece, io::PieceReader& reader) const;
  void Complete(Fetch& fetch) const;
  void Abandon(Fetch& fetch) noexcept;

  const WeightList& weights_;
  const Stream stream_;
  const std::function<void(Fetch&&)> on_done_;
  WeightMemory memory_;  // For the thread that is preparing.

  std::mutex mutex_;
  std::condition_variable has_work_;
  Jobs jobs_;
  std::list<Tensor> discarded_;
  std::size_t discards_taken_ = 0;  // Out of that list.
  bool is_preparing_ = false;
  bool is_stopping_ = false;
  unsigned working_threads_ = 0;
  std::vector<pthread_t> threads_;
};

}  // namespace paddle_lite::offload
