#pragma once

#include <atomic>

namespace paddle_lite {

// Nodes linked through their member `kNext`. Any thread may use it, and it neither locks nor
// allocates, so it serves destructors and a forked child. It does not own the nodes.
template <typename Node, Node* Node::*kNext>
class AtomicStack {
 public:
  void Push(Node* node) noexcept {
    node->*kNext = top_;
    while (!top_.compare_exchange_weak(node->*kNext, node)) {
    }
  }

  // Empties the stack, and returns the list that it held, newest first.
  Node* TakeAll() noexcept { return top_.exchange(nullptr); }

  Node* top() const noexcept { return top_; }

 private:
  std::atomic<Node*> top_{nullptr};
};

}  // namespace paddle_lite
