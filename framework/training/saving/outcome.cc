#include "framework/training/saving/outcome.h"

#include <string>

#include "framework/distributed/internal.h"

namespace paddle_lite::saving {
namespace {

std::string DescribeUnheard(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return StrCat("A save has failed in the background. ", error.what());
  }
}

}  // namespace

void Outcome::Finish(const std::exception_ptr& failure) noexcept {
  const std::lock_guard lock(mutex_);
  if (failure && listeners_ == 0 && !heard_) {
    TryLog(LogLevel::kError, [&] { return DescribeUnheard(failure); });
  }
  failure_ = failure;
  done_ = true;
  finished_.notify_all();
}

void Outcome::MarkAsHeard() {
  const std::lock_guard lock(mutex_);
  heard_ = true;
}

std::unique_lock<std::mutex> Outcome::Lock() {
  if (fork_depth_ != ForkDepth()) {
    Fail(ErrorCode::kPreconditionNotMet, "A forked child cannot wait for its parent's save.");
  }
  return std::unique_lock(mutex_);
}

bool Outcome::IsDone() {
  const std::unique_lock lock = Lock();
  return done_;
}

// A signal handler runs with no lock held, since it may start another save.
void Outcome::WaitUntilDone() {
  do {
    std::unique_lock lock = Lock();
    if (finished_.wait_for(lock, WaitTimer::kPollInterval, [&] { return done_; })) return;
  } while (!distributed::Interrupted());
  Fail(ErrorCode::kUnavailable, "The wait for a save was interrupted. The save goes on.");
}

void Outcome::Wait() {
  const auto add_listeners = [&](int count) {
    const std::unique_lock lock = Lock();
    listeners_ += count;
  };
  add_listeners(1);
  try {
    WaitUntilDone();
  } catch (...) {
    add_listeners(-1);
    throw;
  }
  MarkAsHeard();
  if (failure_) std::rethrow_exception(failure_);
}

Outcome::Result Outcome::WaitWithoutHearing() {
  WaitUntilDone();
  const std::unique_lock lock = Lock();
  if (!failure_) return Result::kSaved;
  return heard_ ? Result::kFailedAndHeard : Result::kFailedUnheard;
}

}  // namespace paddle_lite::saving
