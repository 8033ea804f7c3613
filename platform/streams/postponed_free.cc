#include "platform/streams/postponed_free.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "platform/os/fork.h"
#include "platform/streams/stream_access.h"

namespace paddle_lite {
namespace {

// It does not keep its stream alive.
struct Wait {
  std::weak_ptr<Timeline> timeline;
  const Timeline* identity;
  Ticket ticket;
};

// The last wait of each stream, under ProcessLock::kLeaf.
std::vector<Wait>& Waits() {
  static constinit Lazy<std::vector<Wait>> lazy;
  return lazy.Get([] { return new std::vector<Wait>; });
}

std::vector<Wait> CopyWaits() {
  const std::vector<Wait>& waits = Waits();
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  return waits;
}

}  // namespace

constinit AtomicStack<PostponedFree, &PostponedFree::next_> PostponedFree::postponed_;

void NoteWaitForRanks(const Stream& stream) {
  const std::shared_ptr<Timeline>& timeline = TimelineOf(stream);
  std::vector<Wait>& waits = Waits();
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  std::erase_if(waits, [&](const Wait& wait) {
    return wait.identity == timeline.get() || wait.timeline.expired();
  });
  waits.push_back({timeline, timeline.get(), timeline->Now()});
}

bool IsWaitingForRanks() noexcept {
  try {
    return std::ranges::any_of(CopyWaits(), [](const Wait& wait) {
      const std::shared_ptr<Timeline> timeline = wait.timeline.lock();
      return timeline != nullptr && !timeline->IsDone(wait.ticket);
    });
  } catch (const std::exception&) {
    return true;  // Putting a free off is always safe.
  }
}

void PostponedFree::Add(std::unique_ptr<PostponedFree> free) noexcept {
  postponed_.Push(free.release());
  if (!IsWaitingForRanks()) RunAll();
}

bool PostponedFree::RunAll() noexcept {
  bool freed = false;
  PostponedFree* next = postponed_.TakeAll();
  while (next != nullptr) {
    PostponedFree* const free = std::exchange(next, next->next_);
    if (free->IsInUse()) {
      postponed_.Push(free);
    } else {
      delete free;
      freed = true;
    }
  }
  return freed;
}

}  // namespace paddle_lite
