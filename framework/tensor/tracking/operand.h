// How the library's own work on tensors stays in order with other use of them.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "framework/tensor/storage/storage.h"
#include "framework/tensor/tensor.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite {

// The memory behind a tensor that some work reads or writes. Making one checks that the work is
// allowed, and nothing turns a read into a write afterwards. The tensor must outlive it, and
// meanwhile no Offloader moves it and its arena does not sleep.
class Operand {
 public:
  // Throws if the tensor has no memory, or too little after a Resize.
  static Operand Read(const Tensor& tensor) { return {tensor, Kind::kRead}; }
  // For work that sets every element without reading it. Also throws if the tensor is read-only, or
  // if its elements may share memory. `what` starts a sentence.
  static Operand Write(const Tensor& tensor, std::string_view what = "The tensor");
  // The same for work in place.
  static Operand Update(const Tensor& tensor, std::string_view what = "The tensor");
  // For the application's own code, which may make sense of elements that share memory.
  static Operand WriteByApplication(const Tensor& tensor) { return {tensor, Kind::kUpdate}; }
  // For a signal, which is ordered as a write is, and touches no element.
  static Operand Fence(const Tensor& tensor) { return {tensor, Kind::kFence}; }

  // Where the bytes really are: a HostView's are pinned.
  Place place() const { return storage->place(); }
  const ByteAccess& access() const { return access_; }

  bool reads() const { return kind_ == Kind::kRead || kind_ == Kind::kUpdate; }
  bool writes() const { return kind_ == Kind::kWrite || kind_ == Kind::kUpdate; }
  ViewBytes view_bytes() const;

  // Throws if the elements come from work that is known to have failed.
  void ThrowIfFailed() const {
    if (storage->failures().ever_marked()) [[unlikely]]
      ThrowIfMarkFailed();
  }
  // Blocks until the host may do this work itself, and throws if it would read a failed result.
  void WaitOnHost() const {
    RefuseWhileCapturing("The host's own use of a tensor");
    storage->uses().WaitOnHost(access_);
    if (reads()) ThrowIfFailed();
  }

  const Tensor* view;
  Storage* storage;
  std::byte* data;  // The first element.

 private:
  enum class Kind : std::uint8_t { kRead, kWrite, kUpdate, kFence };

  Operand(const Tensor& tensor, Kind kind);
  void ThrowIfMarkFailed() const;

  ByteAccess access_;
  Kind kind_;
  std::uint32_t gaps_ = 0;  // As a ViewBytes has them.
  MoveGuard::Use use_;
  memory::SleepGate::Use awake_;
};

// These throw what Operand::Read and Operand::Write would. A call that takes several steps checks
// all its tensors before the first.
void CheckReadable(const Tensor& tensor);
void CheckWritable(const Tensor& tensor, std::string_view what = "The tensor");

// The stream that a kernel on `place` runs on: `stream` if given, else the context's. For a host
// place that is always a host stream. Throws if `stream` is not one of the device's.
const Stream& KernelStream(Place place, const std::optional<Stream>& stream);

// Throws, pointing to HostView, if the tensor is pinned. `what` starts the sentence.
void RefusePinned(const Tensor& tensor, std::string_view what);

// Calls `work`, which queues on `stream`, after ordering the stream behind earlier conflicting use
// of the operands, and then records this use of them, even if `work` throws. Operands in pageable
// memory, and all of them on a host stream, are waited for instead: `work` is done with those when
// it returns. What is written takes over the failure marks of what is read. If the host is to use
// it at once, a failure throws.
void RunOnStream(const Stream& stream, std::span<const Operand> operands, FunctionRef<void()> work);

// The same for work that a graph can repeat. While this thread captures, the operands go to the
// graph instead, which declares their use at each launch.
void RunOrCapture(const Stream& stream, std::span<const Operand> operands,
                  FunctionRef<void()> work);

// The steps of RunOnStream on a CUDA stream, for work that passes marks on in a way of its own.

// Orders the work and records its use, and leaves the marks alone.
void QueueInOrder(const Stream& stream, std::span<const Operand> operands,
                  FunctionRef<void()> work);
// Throws if one of `outcomes` has failed and an output is symmetric memory: the other ranks read
// that, and do not see our marks.
void RefuseSharingFailed(std::span<const Operand> operands, std::span<const WorkOutcome> outcomes);
void RemoveOverwrittenMarks(std::span<const Operand> operands);
// Those of the unfinished or failed work that the operands which are read come from.
std::vector<WorkOutcome> OutcomesRead(std::span<const Operand> operands);
// Notes that the operands which are written come from that work.
void MarkWritten(std::span<const Operand> operands, std::span<const WorkOutcome> outcomes);

}  // namespace paddle_lite
