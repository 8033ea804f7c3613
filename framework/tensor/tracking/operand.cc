#include "framework/tensor/tracking/operand.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "framework/tensor/layout/overlap.h"
#include "framework/tensor/layout/strides.h"
#include "framework/tensor/storage/tensor_access.h"
#include "framework/tensor/tracking/captured_tensors.h"
#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite {

namespace {

// Not 0, and the same for every order of the dimensions.
std::uint32_t HashOfLayout(const Tensor& tensor) {
  constexpr std::uint64_t kOdd =
      0x9E3779B97F4A7C15;  // 2^64 over the golden ratio, which mixes well.
  std::uint64_t hash = SizeOf(tensor.dtype()) * kOdd;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    const auto size = static_cast<std::uint64_t>(tensor.dims()[dim]);
    const std::uint64_t step = std::abs(tensor.strides()[dim]) * kOdd;
    if (size > 1) hash += ((step ^ (step >> 32)) + size) * step;
  }
  return static_cast<std::uint32_t>(hash >> 32) | 1;
}

void ThrowIfAnyFailed(std::span<const WorkOutcome> outcomes) {
  for (const WorkOutcome& outcome : outcomes) {
    if (!outcome.HasFailed()) continue;
    outcome.Throw("The tensor has no valid values, since they come from a call that failed. ",
                  " Overwrite the tensor before reading it.");
  }
}

}  // namespace

Operand::Operand(const Tensor& tensor, Kind kind)
    : view(&tensor), storage(TensorAccess::StorageOf(tensor)), kind_(kind) {
  const bool write = kind != Kind::kRead;
  if (storage == nullptr) {
    Fail(ErrorCode::kPreconditionNotMet,
         "The tensor has no memory. Make it with Empty, or call mutable_data first.");
  }
  if (storage->movable()) use_ = MoveGuard::Use(storage->move_guard());
  if (memory::HasArenas()) [[unlikely]] {
    if (storage->pooled()) {
      awake_ = memory::KeepAwake(*storage->allocation());
    } else if (storage->size() > 0) {
      memory::RefuseAsleep(place(), storage->data());
    }
  }
  if (write && storage->read_only() != ReadOnly::kNo) [[unlikely]] {
    Fail(ErrorCode::kPreconditionNotMet, "Cannot write the ", tensor.dtype(), " tensor of shape ",
         tensor.dims(), ": ",
         storage->read_only() == ReadOnly::kByOwner
             ? "its owner shared it as read-only. Write to a Clone"
             : "an Offloader has it as read-only, and would not copy the change back. Write it "
               "while it is offloaded",
         ", or declare a read with data<const T>.");
  }
  // The driver keeps device and pinned memory out of a forked child.
  if (!is_cpu_place(place()) && cuda::LostToFork() &&
      (is_gpu_place(place()) || memory::GetStats(place()).cuda_pinned > 0)) {
    Fail(ErrorCode::kUnavailable, "A ", place(), " tensor cannot be used: ", cuda::WhyNoDevices(),
         ".");
  }
  const std::int64_t offset = TensorAccess::OffsetOf(tensor);
  const std::int64_t count = CountIfRowMajor(tensor.dims(), tensor.strides());
  const Extent extent = count >= 0 ? Extent{0, count} : ExtentOf(tensor.dims(), tensor.strides());
  const auto width = static_cast<std::int64_t>(SizeOf(tensor.dtype()));
  const std::size_t held = storage->size() - static_cast<std::size_t>(offset);
  if (static_cast<std::size_t>(extent.end * width) > held) {
    Fail(ErrorCode::kPreconditionNotMet, "The tensor was resized to ", tensor.dims(),
         ", which needs ", FormatBytes(tensor.nbytes()), ", but it holds ", FormatBytes(held),
         ". Call mutable_data to reallocate it.");
  }
  data = storage->data() + offset;
  access_ = {
      {Address(data + extent.begin * width), Address(data + extent.end * width)},
      write,
      count >= 0 || (extent.end - extent.begin == tensor.numel() && !OverlapsItself(tensor))};
  if (!access_.solid) gaps_ = HashOfLayout(tensor);
}

Operand Operand::Write(const Tensor& tensor, std::string_view what) {
  Operand operand(tensor, Kind::kWrite);
  if (!operand.access_.solid) RefuseSelfOverlap(tensor, what);
  return operand;
}

Operand Operand::Update(const Tensor& tensor, std::string_view what) {
  Operand operand = Write(tensor, what);
  operand.kind_ = Kind::kUpdate;
  return operand;
}

ViewBytes Operand::view_bytes() const {
  const std::uintptr_t start = Address(storage->data());
  return {{access_.range.begin - start, access_.range.end - start}, gaps_};
}

void Operand::ThrowIfMarkFailed() const {
  std::vector<WorkOutcome> outcomes;
  storage->failures().Collect(view_bytes(), outcomes);
  ThrowIfAnyFailed(outcomes);
}

void CheckReadable(const Tensor& tensor) { Operand::Read(tensor); }

void CheckWritable(const Tensor& tensor, std::string_view what) { Operand::Write(tensor, what); }

const Stream& KernelStream(Place place, const std::optional<Stream>& stream) {
  if (!stream || !is_gpu_place(place)) return DefaultStream(place);
  if (stream->place() != place) {
    Fail(ErrorCode::kInvalidArgument, "A ", stream->place(), " stream cannot run a kernel on ",
         place, ". Pass a stream of ", place, ".");
  }
  return *stream;
}

void RefusePinned(const Tensor& tensor, std::string_view what) {
  if (!is_cuda_pinned_place(tensor.place())) return;
  if (TensorAccess::StorageOf(tensor)->movable()) {
    Fail(ErrorCode::kInvalidArgument, what,
         " is offloaded to pinned memory. Reload it, or compute on its HostView().");
  }
  Fail(ErrorCode::kInvalidArgument, what,
       " is pinned, and pinned memory is for transfers. Compute on its HostView(), which is the "
       "same memory as a CPU tensor.");
}

std::vector<WorkOutcome> OutcomesRead(std::span<const Operand> operands) {
  std::vector<WorkOutcome> outcomes;
  for (const Operand& operand : operands) {
    FailureMarks& marks = operand.storage->failures();
    if (marks.ever_marked() && operand.reads()) marks.Collect(operand.view_bytes(), outcomes);
  }
  return outcomes;
}

void RemoveOverwrittenMarks(std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    FailureMarks& marks = operand.storage->failures();
    if (marks.ever_marked() && operand.writes() && !operand.reads())
      marks.Remove(operand.view_bytes());
  }
}

void MarkWritten(std::span<const Operand> operands, std::span<const WorkOutcome> outcomes) {
  if (outcomes.empty()) return;
  for (const Operand& operand : operands) {
    if (operand.writes()) operand.storage->failures().Add(operand.view_bytes(), outcomes);
  }
}

void RefuseSharingFailed(std::span<const Operand> operands, std::span<const WorkOutcome> outcomes) {
  const auto is_shared_output = [](const Operand& operand) {
    return operand.writes() && operand.storage->role() == StorageRole::kSymmetric;
  };
  if (!outcomes.empty() && std::ranges::any_of(operands, is_shared_output)) {
    ThrowIfAnyFailed(outcomes);
  }
}

void QueueInOrder(const Stream& stream, std::span<const Operand> operands,
                  FunctionRef<void()> work) {
  const std::shared_ptr<Timeline>& timeline = TimelineOf(stream);
  const Queueing queueing(*timeline);
  for (const Operand& operand : operands) {
    UseTracker& uses = operand.storage->uses();
    if (is_cpu_place(operand.place())) {
      uses.WaitOnHost(operand.access());
    } else {
      uses.Order(timeline, operand.access());
    }
  }
  const auto record = [&](Ticket ticket) {
    for (const Operand& operand : operands) {
      if (is_cpu_place(operand.place())) continue;
      operand.storage->uses().Record({timeline, ticket}, operand.access());
    }
  };
  // The host will touch or free a pinned operand, and should then wait for this work alone.
  const bool mark = std::any_of(operands.begin(), operands.end(), [](const Operand& operand) {
    return is_cuda_pinned_place(operand.place());
  });
  try {
    work();
    record(mark ? timeline->Mark() : timeline->Now());
  } catch (...) {
    record(timeline->Now());
    throw;
  }
}

void RunOnStream(const Stream& stream, std::span<const Operand> operands,
                 FunctionRef<void()> work) {
  RefuseWhileCapturing("This call");
  if (IsHostStream(stream)) {
    for (const Operand& operand : operands) {
      if (is_gpu_place(operand.place())) CheckStreamReaches(stream, operand.place());
      operand.WaitOnHost();
    }
    work();
    return RemoveOverwrittenMarks(operands);
  }

  const std::vector<WorkOutcome> outcomes = OutcomesRead(operands);
  RefuseSharingFailed(operands, outcomes);
  bool has_begun = false;
  try {
    QueueInOrder(stream, operands, [&] {
      has_begun = true;
      work();
    });
  } catch (...) {
    if (has_begun) MarkWritten(operands, outcomes);
    throw;
  }
  RemoveOverwrittenMarks(operands);
  if (outcomes.empty()) return;
  MarkWritten(operands, outcomes);
  const auto is_pageable_output = [](const Operand& operand) {
    return operand.writes() && is_cpu_place(operand.place());
  };
  if (std::ranges::any_of(operands, is_pageable_output)) ThrowIfAnyFailed(outcomes);
}

void RunOrCapture(const Stream& stream, std::span<const Operand> operands,
                  FunctionRef<void()> work) {
  CapturedTensors* captured = CapturedTensors::OfThisThread();
  if (captured == nullptr) return RunOnStream(stream, operands, work);
  captured->Add(stream, operands, CapturedStep::kOurs);
  work();
}

}  // namespace paddle_lite
