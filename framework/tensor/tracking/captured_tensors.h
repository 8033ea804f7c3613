// The tensors that a graph uses. See Note [Captures].
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "framework/tensor/tracking/operand.h"
#include "memory/arena.h"
#include "platform/internal.h"

namespace paddle_lite {

// What each launch does to some elements. It keeps them alive, and where they are.
struct CapturedUse {
  Operand ToOperand() const;

  Tensor view;
  bool reads = false;  // Values from before the launch.
  bool writes = false;
};

// Collects this thread's operands for as long as it lives.
class CapturedTensors {
 public:
  // `temporaries` has all that the thread allocates on the device meanwhile.
  explicit CapturedTensors(const memory::Arena& temporaries);
  ~CapturedTensors();
  CapturedTensors(const CapturedTensors&) = delete;
  CapturedTensors& operator=(const CapturedTensors&) = delete;

  // Null unless this thread is capturing.
  static CapturedTensors* OfThisThread() {
    return this_thread_captures == nullptr ? nullptr : OfCapturingThread();
  }

  // For work that is about to be queued on `stream`. Throws unless the graph can hold it.
  void Add(const Stream& stream, std::span<const Operand> operands);

  // One for each distinct view, and one for each temporary that is still alive.
  std::vector<CapturedUse> Finish();

 private:
  // A storage and a ViewBytes.
  using ViewKey = std::tuple<const Storage*, std::uintptr_t, std::uintptr_t, std::uint32_t>;

  static CapturedTensors* OfCapturingThread();
  void AddOutside(const Operand& operand);
  bool WasOverwritten(const Operand& operand) const;

  const memory::Arena arena_;
  std::map<ViewKey, CapturedUse> outside_;
  // They are not kept alive, so that the next temporary can have their memory.
  std::map<const Storage*, std::weak_ptr<Storage>> temporaries_;
};

}  // namespace paddle_lite
