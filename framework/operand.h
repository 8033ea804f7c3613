// How the library's own work on tensors stays in order with other use of them.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "framework/storage.h"
#include "framework/tensor.h"
#include "platform/function_ref.h"

namespace paddle_lite {

// The memory behind a tensor that some work reads or writes. Making one checks that the work is
// allowed, and nothing turns a read into a write afterwards. The tensor must outlive it, and no
// Offloader moves it meanwhile.
class Operand {
 public:
  // Throws if the tensor has no memory, or too little after a Resize.
  static Operand Read(const Tensor& tensor) { return {tensor, false}; }
  // Also throws if it is read-only, or if its elements may share memory. `what` starts a sentence.
  static Operand Write(const Tensor& tensor, std::string_view what = "The tensor");
  // For the host's own code, which may make sense of elements that share memory.
  static Operand WriteByHost(const Tensor& tensor) { return {tensor, true}; }

  // Where the bytes really are: a HostView's are pinned.
  Place place() const { return storage->place(); }
  const Access& access() const { return access_; }

  Storage* storage;
  std::byte* data;  // The first element.

 private:
  Operand(const Tensor& tensor, bool write);

  Access access_;
  MoveGuard::Use use_;
};

// These throw what Operand::Read and Operand::Write would. A call that takes several steps checks
// all its tensors before the first.
void CheckReadable(const Tensor& tensor);
void CheckWritable(const Tensor& tensor, std::string_view what = "The tensor");

// What the framework that lent a tensor may do to it, even where we may only read it.
Access AccessByOwner(const Tensor& tensor);

// The stream that a kernel on `place` runs on: `stream` if given, else the context's. For a host
// place that is always a host stream. Throws if `stream` is not one of the device's.
const Stream& KernelStream(Place place, const std::optional<Stream>& stream);

// Throws, pointing to HostView, if the tensor is pinned. `what` starts the sentence.
void RefusePinned(const Tensor& tensor, std::string_view what);

// Calls `work`, which queues on `stream`, after ordering the stream behind earlier conflicting use
// of the operands, and then records this use of them, even if `work` throws. Operands in pageable
// memory, and all of them on a host stream, are waited for instead: `work` is done with those when
// it returns.
void RunOnStream(const Stream& stream, std::span<const Operand> operands, FunctionRef<void()> work);

}  // namespace paddle_lite
