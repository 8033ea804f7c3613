#include "framework/tensor/storage/deleter.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite {
namespace {

// Deeper than any nesting that an application arranges on purpose, and little for any thread's
// stack.
constexpr int kDeepestNesting = 16;

struct Deletion {
  std::function<void(void*)> deleter;
  void* data;
  std::shared_ptr<Deletion> next = nullptr;
};

constinit thread_local int depth = 0;
// The list that the deepest running deleter's caller will work off.
constinit thread_local std::shared_ptr<Deletion>* waiting = nullptr;

void Run(std::shared_ptr<Deletion> deletion) noexcept {
  if (depth == kDeepestNesting) {
    deletion->next = std::move(*waiting);
    *waiting = std::move(deletion);
    return;
  }
  ++depth;
  std::shared_ptr<Deletion> list = std::move(deletion);
  std::shared_ptr<Deletion>* const outer = std::exchange(waiting, &list);
  while (list != nullptr) {
    // What the deleter has captured goes with this, and may hold tensors too.
    const std::shared_ptr<Deletion> first = std::move(list);
    list = std::move(first->next);
    first->deleter(first->data);
  }
  waiting = outer;
  --depth;
}

struct PostponedRelease {
  std::function<void()> release;
  std::vector<StreamPoint> points;
  PostponedRelease* next = nullptr;
};

constinit AtomicStack<PostponedRelease, &PostponedRelease::next> postponed;

bool IsDue(const PostponedRelease& entry) noexcept {
  try {
    return std::ranges::all_of(entry.points, &StreamPoint::IsDone);
  } catch (const std::exception&) {
    return false;  // The memory may still be in use, and the next call asks again.
  }
}

}  // namespace

std::function<void()> MakeRelease(std::function<void(void*)> deleter, void* data) {
  auto deletion = std::make_shared<Deletion>(Deletion{std::move(deleter), data});
  return [deletion = std::move(deletion)]() mutable { Run(std::move(deletion)); };
}

void PostponeRelease(std::function<void()> release, std::vector<StreamPoint> points) {
  for (StreamPoint& point : points) point.ticket = point.timeline->Resolve(point.ticket);
  postponed.Push(new PostponedRelease{std::move(release), std::move(points)});
}

void RunPostponedReleases() noexcept {
  if (postponed.top() == nullptr) return;
  PostponedRelease* next = postponed.TakeAll();
  while (next != nullptr) {
    PostponedRelease* const entry = std::exchange(next, next->next);
    if (IsDue(*entry)) {
      entry->release();
      delete entry;
    } else {
      postponed.Push(entry);
    }
  }
}

}  // namespace paddle_lite
