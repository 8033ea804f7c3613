#pragma once

#include <array>
#include <optional>

#include "framework/distributed/calls/parts.h"
#include "framework/distributed/group/group.h"
#include "framework/tensor/internal.h"

namespace paddle_lite::distributed {

// A call's tensors as a transport needs them: contiguous and aligned, with the ranks' parts one
// after another, and not overlapping. Where they are not, it makes copies.
class FlatTensors {
 public:
  struct Side {
    const Tensor* tensor = nullptr;  // Null if this rank does not use it.
    const Parts* parts = nullptr;
  };
  enum class Overlap : std::uint8_t {
    kNone,
    kInPlace,  // The two sides are one tensor.
    kOwnPart,  // The input may be exactly this rank's part of the output.
  };

  // For a host stream it waits until the tensors can be used. The arguments outlive it. If a side
  // has no tensor, the other one stands for both.
  FlatTensors(Group& group, const Stream& stream, Side input, Side output, Overlap overlap);
  FlatTensors(const FlatTensors&) = delete;
  FlatTensors& operator=(const FlatTensors&) = delete;

  const Tensor& input() const { return *in_; }
  const Tensor& output() const { return *out_; }
  const Operand& in() const { return (*operands_)[0]; }
  const Operand& out() const { return (*operands_)[1]; }
  bool on_host() const { return IsHostStream(stream_); }

  // Agrees on `announcement`, and has `queue` put the call's work on the device's stream.
  void RunOnDevice(const Announcement& announcement,
                   FunctionRef<WorkOutcome(DeviceTransport&)> queue);
  // After the work, or after it has been queued.
  void Finish();

 private:
  const Tensor* MakeLike(const Tensor& like, std::optional<Tensor>& flat) const;
  bool IsOwnPartOfOutput() const;
  void CopyParts(const Tensor& flat, Side side, bool to_given) const;

  Group& group_;
  const Stream& stream_;
  const Side output_;
  std::optional<Tensor> flat_in_;
  std::optional<Tensor> flat_out_;
  const Tensor* in_ = nullptr;
  const Tensor* out_ = nullptr;
  std::optional<std::array<Operand, 2>> operands_;
};

inline FlatTensors::Side SideOf(const Tensor* tensor, const std::optional<Parts>& parts) {
  return {tensor, parts ? &*parts : nullptr};
}

}  // namespace paddle_lite::distributed
