#include "framework/deleter.h"

#include <memory>
#include <utility>

namespace paddle_lite {
namespace {

// Deeper than any nesting that a host arranges on purpose, and little for any thread's stack.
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

}  // namespace

std::function<void()> MakeRelease(std::function<void(void*)> deleter, void* data) {
  auto deletion = std::make_shared<Deletion>(Deletion{std::move(deleter), data});
  return [deletion = std::move(deletion)]() mutable { Run(std::move(deletion)); };
}

}  // namespace paddle_lite
