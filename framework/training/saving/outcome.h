#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "framework/training/state.h"
#include "platform/internal.h"

namespace paddle_lite::saving {

// How a save has ended on this rank, and whether the application has heard. Thread-safe.
class Outcome {
 public:
  enum class Result : std::uint8_t { kSaved, kFailedUnheard, kFailedAndHeard };

  // Null for success. A failure is logged unless a thread is in Wait.
  void Finish(const std::exception_ptr& failure) noexcept;
  // For a failure that the application learns of in another way.
  void MarkAsHeard();

  // These three throw in a forked child, and the last two if a signal handler ends the wait.
  bool IsDone();
  void Wait();
  Result WaitWithoutHearing();

 private:
  std::unique_lock<std::mutex> Lock();
  void WaitUntilDone();

  const int fork_depth_ = ForkDepth();
  std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  bool heard_ = false;
  int listeners_ = 0;
  std::exception_ptr failure_;
};

}  // namespace paddle_lite::saving

namespace paddle_lite {

struct PendingSaveAccess {
  static PendingSave Make(std::shared_ptr<saving::Outcome> outcome) {
    return PendingSave(std::move(outcome));
  }
  static saving::Outcome& Of(const PendingSave& save) { return *save.outcome_; }
};

}  // namespace paddle_lite
