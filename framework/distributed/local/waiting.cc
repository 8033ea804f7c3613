#include "framework/distributed/local/waiting.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "framework/distributed/local/interrupt.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// How long a sleeper can miss that a rank is gone or that the group is closed.
constexpr std::chrono::milliseconds kLongestSleep = WaitTimer::kPollInterval;

// A few times what it costs to sleep and be woken. Less where the awaited rank may need this core.
constexpr std::chrono::microseconds kSpinTime(200);
constexpr std::chrono::microseconds kOversubscribedSpinTime(50);
// Reading the clock costs more than a look at a word.
constexpr int kLooksPerClockReading = 64;

// Whether `done` came true within the time for spinning.
template <typename Done>
bool Spin(const Done& done, bool oversubscribed) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const std::chrono::microseconds spin = oversubscribed ? kOversubscribedSpinTime : kSpinTime;
  const int looks = oversubscribed ? 1 : kLooksPerClockReading;
  do {
    for (int i = 0; i < looks; ++i) {
      if (done()) return true;
      CpuRelax();
    }
    if (oversubscribed || Clock::now() - start > spin / 8) sched_yield();
  } while (Clock::now() - start < spin);
  return false;
}

void Sleep(const PendingWord& pending, std::chrono::nanoseconds most) {
  const timespec time = {0, most.count()};
  ++pending.word->sleepers;
  syscall(SYS_futex, &pending.word->value, FUTEX_WAIT, pending.seen, &time, nullptr, 0);
  --pending.word->sleepers;
}

}  // namespace

void SharedWord::Wake() { syscall(SYS_futex, &value, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

void WaitForLocalRanks(const LocalRanks& local,
                       FunctionRef<std::optional<PendingWord>(int rank)> pending,
                       std::chrono::milliseconds timeout, std::string_view what) {
  int rank = 0;  // The first that may still be pending.
  std::optional<PendingWord> awaited;
  const auto done = [&] {
    for (; rank < local.size(); ++rank) {
      awaited = pending(rank);
      if (awaited) return false;
    }
    return true;
  };
  if (Spin(done, local.oversubscribed())) return;

  const GroupHealth& health = local.health();
  const int own_name = local.name(local.rank());
  WaitTimer timer;
  for (std::chrono::nanoseconds check = kLongestSleep / 8; !done();) {
    const std::chrono::nanoseconds waited = timer.Elapsed();
    const std::chrono::milliseconds left = timeout - floor<std::chrono::milliseconds>(waited);
    const bool late = left.count() <= 0;
    if (waited < check && !late) {
      Sleep(*awaited,
            std::min<std::chrono::nanoseconds>(check - waited, std::min(left, kLongestSleep)));
      continue;
    }
    check = waited + kLongestSleep;

    // A rank that did its part and then ended is no failure, so ask in this order.
    // Where rank 0 relays, it must come first, or it would find the group closed and tell no one.
    const int end = local.first_rank_relays() && rank == 0 ? 1 : local.size();
    for (int other = rank; other < end; ++other) {
      if (health.CallsNoMore(other) && pending(other)) health.FailBecauseGone(other, what);
    }
    if (health.IsClosed() && !done()) health.CheckOpen();
    if (rank == local.size()) return;
    if (Interrupted()) {
      Fail(ErrorCode::kUnavailable, "Rank ", own_name, " was interrupted while waiting for rank ",
           local.name(rank), " ", what, ".");
    }
    if (late && !done()) {
      Fail(ErrorCode::kExecutionTimeout, "Rank ", own_name, " timed out after ", timeout.count(),
           " ms waiting for rank ", local.name(rank), " ", what, ".",
           local.first_rank_relays() && rank == 0 ? " That rank may be waiting for another machine."
                                                  : "");
    }
  }
}

}  // namespace paddle_lite::distributed
