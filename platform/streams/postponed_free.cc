#include "platform/streams/postponed_free.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "platform/base/lazy.h"
#include "platform/os/fork.h"
#include "platform/streams/capture.h"
#include "platform/streams/stream_access.h"

namespace paddle_lite {
namespace {

// It does not keep its stream alive.
struct RankWait {
  std::weak_ptr<Timeline> timeline;
  const Timeline* identity;
  Ticket ticket;
  bool for_signal;
};

// The last wait of each stream and kind, under ProcessLock::kLeaf.
std::vector<RankWait>& Waits() {
  static constinit Lazy<std::vector<RankWait>> lazy;
  return lazy.Get([] { return new std::vector<RankWait>; });
}

std::vector<RankWait> CopyWaits() {
  const std::vector<RankWait>& waits = Waits();
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  return waits;
}

bool IsWaiting(bool only_for_signal) noexcept {
  try {
    return std::ranges::any_of(CopyWaits(), [&](const RankWait& wait) {
      if (only_for_signal && !wait.for_signal) return false;
      const std::shared_ptr<Timeline> timeline = wait.timeline.lock();
      return timeline != nullptr && !timeline->IsDone(wait.ticket);
    });
  } catch (const std::exception&) {
    return true;  // Putting a free off is always safe.
  }
}

}  // namespace

constinit AtomicStack<PostponedCudaFree, &PostponedCudaFree::next_> PostponedCudaFree::postponed_;

void NoteWaitForRanks(const Stream& stream, bool for_signal) {
  const std::shared_ptr<Timeline>& timeline = TimelineOf(stream);
  std::vector<RankWait>& waits = Waits();
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  std::erase_if(waits, [&](const RankWait& wait) {
    return (wait.identity == timeline.get() && wait.for_signal == for_signal) ||
           wait.timeline.expired();
  });
  waits.push_back({timeline, timeline.get(), timeline->Now(), for_signal});
}

bool IsWaitingForRanks() noexcept { return IsWaiting(/*only_for_signal=*/false); }

bool IsWaitingForSignal() noexcept { return IsWaiting(/*only_for_signal=*/true); }

void PostponedCudaFree::Add(std::unique_ptr<PostponedCudaFree> free) noexcept {
  postponed_.Push(free.release());
  if (!IsWaitingForRanks()) RunAll();
}

bool PostponedCudaFree::RunAll() noexcept {
  bool freed = false;
  TryBetweenCaptures([&] {
    PostponedCudaFree* next = postponed_.TakeAll();
    while (next != nullptr) {
      PostponedCudaFree* const free = std::exchange(next, next->next_);
      if (free->IsInUse()) {
        postponed_.Push(free);
      } else {
        delete free;
        freed = true;
      }
    }
  });
  return freed;
}

}  // namespace paddle_lite
