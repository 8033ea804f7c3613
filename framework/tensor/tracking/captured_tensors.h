// The tensors that a graph uses, and what the values that it writes come from. With that, a launch
// orders its work and passes failure marks on as the same calls would without a graph. See
// Note [Captures].
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "framework/tensor/tracking/operand.h"
#include "platform/internal.h"

namespace paddle_lite {

// In rising order: positions of the uses whose earlier values some result comes from, and perhaps
// kCheckedIndices, which stands for all the graph's copies by index.
using Origins = std::vector<int>;
inline constexpr int kCheckedIndices = -1;

// What each launch does to some elements. It keeps them alive, and where they are.
struct CapturedUse {
  Operand ToOperand() const;

  Tensor view;
  bool reads = false;  // Values from before the launch.
  bool writes = false;
  Origins origins = {};  // Of what it leaves there.
};

struct CapturedUses {
  // One for each distinct view, and one for each temporary that is still alive.
  std::vector<CapturedUse> all;
  Origins of_indexing;  // Of what the copies by index read.
  Origins of_pointers;  // Of what the application's kernels were given.
};

enum class CapturedStep { kOurs, kOursWithIndices, kApplications };

// Collects this thread's operands for as long as it lives.
class CapturedTensors {
 public:
  CapturedTensors();
  ~CapturedTensors();
  CapturedTensors(const CapturedTensors&) = delete;
  CapturedTensors& operator=(const CapturedTensors&) = delete;

  // Null unless this thread is capturing.
  static CapturedTensors* OfThisThread();

  // For a device's storage. On the captured one it is a temporary.
  void NoteMade(const std::shared_ptr<Storage>& storage);
  // For work that is about to be queued on `stream`. Throws unless the graph can hold it.
  void Add(const Stream& stream, std::span<const Operand> operands, CapturedStep step);

  CapturedUses Finish();

 private:
  // Some bytes that the graph has written so far.
  struct Written {
    ViewBytes bytes;
    bool replaced;  // None of them depends on what it held before the launch.
    Origins origins;
  };
  struct Known {
    bool is_temporary = false;
    // It is not kept alive, so that the next temporary can have its memory.
    std::weak_ptr<Storage> temporary = {};
    std::vector<Written> written = {};
  };
  // A storage and a ViewBytes.
  using ViewKey = std::tuple<const Storage*, std::uintptr_t, std::uintptr_t, std::uint32_t>;

  Known& KnownOf(const Operand& operand);
  // Null if the graph has already declared a write of all its bytes.
  CapturedUse* UseOf(const Operand& operand);
  Origins Read(const Operand& operand);
  void Write(const Operand& operand, const Origins& origins);
  Origins OriginsOfWritten(const Storage* storage, ByteRange range);

  CapturedUses uses_;
  std::map<ViewKey, int> positions_;  // In `uses_`.
  std::map<const Storage*, Known> storages_;
};

}  // namespace paddle_lite
