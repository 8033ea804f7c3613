#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::memory {

// The application's arenas on all places, which few programs have.
inline constinit std::atomic<int> arena_count{0};
// Those of them that are not awake.
inline constinit std::atomic<int> sleeper_count{0};

// Keeps the library's work on an arena's blocks apart from its sleep. Whichever comes second is
// refused: waiting could deadlock, since either may be inside the application's callback.
class SleepGate {
 public:
  enum class State : std::uint8_t { kAwake, kChanging, kAsleep };

  // Some work has a block's address, for as long as this or a copy lives.
  class Use {
   public:
    Use() = default;
    // It announces itself before it looks, as BeginChange does, so at least one of them sees both.
    Use(SleepGate& gate, Place place) : gate_(&gate) {
      ++gate.uses_;
      if (gate.awake()) return;
      --gate.uses_;
      gate.Refuse(place, "The memory cannot be used");
    }
    Use(const Use& other) noexcept : gate_(other.gate_) {
      if (gate_ != nullptr) ++gate_->uses_;
    }
    Use& operator=(Use other) noexcept {
      std::swap(gate_, other.gate_);
      return *this;
    }
    ~Use() {
      if (gate_ != nullptr) --gate_->uses_;
    }

   private:
    SleepGate* gate_ = nullptr;
  };

  SleepGate() = default;
  ~SleepGate() { sleeper_count -= awake() ? 0 : 1; }
  SleepGate(const SleepGate&) = delete;
  SleepGate& operator=(const SleepGate&) = delete;

  // Throws for `what`, which needs the arena to be awake.
  [[noreturn]] void Refuse(Place place, std::string_view what) const {
    Fail(ErrorCode::kPreconditionNotMet, what, ": its arena on ", place,
         state_ == State::kAsleep
             ? " is asleep. Wake the arena first."
             : " is in a call of Sleep or Wake. Wait until that has returned.");
  }

  State state() const { return state_; }
  bool awake() const { return state_ == State::kAwake; }

  // Returns the state that it left. Throws, changing nothing, during a Use or another change.
  State BeginChange(Place place) {
    if (awake() && uses_ > 0) FailAsInUse(place);  // Without holding up the next call.
    const State before = state_.exchange(State::kChanging);
    if (before == State::kChanging) {
      Fail(ErrorCode::kPreconditionNotMet, "Another call is putting the arena on ", place,
           " to sleep, or waking it. Make one such call at a time.");
    }
    if (before == State::kAwake && uses_ > 0) {
      state_ = before;
      FailAsInUse(place);
    }
    if (before == State::kAwake) ++sleeper_count;
    return before;
  }
  void EndChange(State state) {
    if (state == State::kAwake) --sleeper_count;
    state_ = state;
  }

 private:
  [[noreturn]] static void FailAsInUse(Place place) {
    Fail(ErrorCode::kPreconditionNotMet, "The arena on ", place,
         " cannot sleep: another thread's call, or the call that a callback has interrupted, is "
         "using one of its tensors. Try again once that call has returned.");
  }

  std::atomic<State> state_{State::kAwake};
  std::atomic<int> uses_{0};
};

}  // namespace paddle_lite::memory
