#pragma once

#include <atomic>
#include <thread>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite {

// Keeps the library's work on a storage apart from an Offloader's move of it. Whichever comes
// second is refused: waiting could deadlock, since either may be inside the application's callback.
class MoveGuard {
 public:
  // Some work has the storage's address, for as long as this or a copy lives.
  class Use {
   public:
    Use() = default;
    // Throws while another thread moves the storage.
    explicit Use(MoveGuard& guard);
    Use(const Use& other) noexcept : guard_(other.guard_) {
      if (guard_ != nullptr) ++guard_->uses_;
    }
    Use& operator=(Use other) noexcept {
      std::swap(guard_, other.guard_);
      return *this;
    }
    ~Use() {
      if (guard_ != nullptr) --guard_->uses_;
    }

   private:
    MoveGuard* guard_ = nullptr;
  };

  // False while there is a Use. One thread at a time calls these.
  bool TryBeginMove();
  void EndMove() { mover_ = std::thread::id(); }

 private:
  std::atomic<int> uses_{0};
  // A move that a fork cut short does not count in the child.
  std::atomic<int> movers_fork_depth_{0};
  std::atomic<std::thread::id> mover_{};
};

// Each side announces itself before it looks for the other, so at least one of them sees both.

inline MoveGuard::Use::Use(MoveGuard& guard) : guard_(&guard) {
  ++guard.uses_;
  const std::thread::id mover = guard.mover_;
  if (mover == std::thread::id() || mover == std::this_thread::get_id()) return;
  if (guard.movers_fork_depth_ != ForkDepth()) return;
  --guard.uses_;
  Fail(ErrorCode::kPreconditionNotMet,
       "The tensor cannot be used: another thread is moving it with an Offloader or a Prefetcher. "
       "Use it once that call has returned.");
}

inline bool MoveGuard::TryBeginMove() {
  movers_fork_depth_ = ForkDepth();
  mover_ = std::this_thread::get_id();
  if (uses_ == 0) return true;
  EndMove();
  return false;
}

}  // namespace paddle_lite
