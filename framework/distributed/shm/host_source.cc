// Symmetric memory on the CPU.
#include <array>
#include <mutex>
#include <utility>

#include "framework/distributed/group/peer_buffers.h"
#include "framework/distributed/local/share_memory.h"
#include "framework/distributed/local/waiting.h"
#include "framework/distributed/symmetric_memory.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// One rank's words on one channel, a cache line each: its count of barriers, and then for every
// rank the signal that this one has put to it.
struct alignas(kCacheLine) PaddedWord {
  SharedWord word;
};

class HostPeerBuffers final : public PeerBuffers {
 public:
  explicit HostPeerBuffers(const std::shared_ptr<LocalRanks>& ranks)
      : pads_(ShareSegments(
            *ranks, SymmetricMemory::kChannels * (1 + ranks->size()) * sizeof(PaddedWord))) {
    local = ranks;
  }

  WorkOutcome Put(const Signal& signal) override {
    Flip(Word(local->rank(), signal.channel, 1 + signal.rank), 1, signal,
         "to take its last signal");
    return {};
  }
  WorkOutcome Wait(const Signal& signal) override {
    Flip(Word(signal.rank, signal.channel, 1 + local->rank()), 0, signal, "to put a signal");
    return {};
  }

  WorkOutcome Barrier(const Signal& signal) override {
    // A rank may be at most one barrier ahead of another.
    const std::lock_guard lock(barrier_mutexes_[signal.channel]);
    SharedWord& mine = Word(local->rank(), signal.channel, 0);
    const std::uint32_t count = mine.value + 1;
    mine.Publish(count);
    Await(signal, "at a barrier", [&](int rank) -> std::optional<PendingWord> {
      SharedWord& theirs = Word(rank, signal.channel, 0);
      const std::uint32_t seen = theirs.value;
      if (seen != count - 1) return std::nullopt;
      return PendingWord{&theirs, seen};
    });
    return {};
  }

 private:
  SharedWord& Word(int rank, int channel, int index) const {
    return (&pads_[rank].As<PaddedWord>())[channel * (1 + local->size()) + index].word;
  }

  // Waits until the word is not `value`, and makes it so. Another thread may get there first.
  void Flip(SharedWord& word, std::uint32_t value, const Signal& signal, std::string_view what) {
    do {
      Await(signal, what, [&](int rank) -> std::optional<PendingWord> {
        if (rank != signal.rank || word.value != value) return std::nullopt;
        return PendingWord{&word, value};
      });
    } while (word.value.exchange(value) == value);
    if (word.sleepers > 0) word.Wake();
  }

  void Await(const Signal& signal, std::string_view what,
             FunctionRef<std::optional<PendingWord>(int)> pending) {
    local->health().CloseIfThrows([&] {
      WaitForLocalRanks(*local, pending, signal.timeout,
                        StrCat(what, " on channel ", signal.channel));
    });
  }

  std::vector<SharedSegment> pads_;
  std::array<std::mutex, SymmetricMemory::kChannels> barrier_mutexes_;
};

class HostSource final : public SymmetricSource {
 public:
  std::byte* Allocate(std::size_t bytes) override {
    file_ = MakeMemoryFile(bytes);
    bytes_ = bytes;
    return mapping_.emplace(file_.get(), bytes).data();
  }
  void Free(Region /*region*/) noexcept override {
    mapping_.reset();
    file_ = Descriptor();
  }

  std::shared_ptr<PeerBuffers> Share(const std::shared_ptr<LocalRanks>& local,
                                     Storage& own) override {
    auto peers = std::make_shared<HostPeerBuffers>(local);
    peers->data.assign(local->size(), own.data());
    peers->storages.resize(local->size());
    std::vector<SharedSegment> mappings = MapAll(*local, file_.get(), bytes_);
    for (int rank = 0; rank < local->size(); ++rank) {
      if (rank == local->rank()) continue;
      auto mapping = std::make_shared<SharedSegment>(std::move(mappings[rank]));
      peers->data[rank] = mapping->data();
      peers->storages[rank] =
          std::make_shared<Storage>(CPUPlace(), mapping->data(), own.size(), [mapping] {});
    }
    return peers;
  }

 private:
  Descriptor file_;
  std::size_t bytes_ = 0;
  std::optional<SharedSegment> mapping_;
};

}  // namespace

std::shared_ptr<SymmetricSource> MakeHostSource() { return std::make_shared<HostSource>(); }

}  // namespace paddle_lite::distributed
