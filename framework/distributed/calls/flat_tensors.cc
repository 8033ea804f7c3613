#include "framework/distributed/calls/flat_tensors.h"

#include "framework/distributed/group/run_collective.h"
#include "framework/distributed/group/stream_order.h"
#include "framework/tensor/factories.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

bool IsFlat(FlatTensors::Side side) {
  return side.tensor->is_contiguous() && IsAligned(*side.tensor) &&
         (side.parts == nullptr || side.parts->in_rank_order());
}

}  // namespace

FlatTensors::FlatTensors(Group& group, const Stream& stream, Side input, Side output,
                         Overlap overlap)
    : group_(group), stream_(stream), output_(output) {
  const bool reads = input.tensor != nullptr;
  const bool writes = output.tensor != nullptr;
  const Side first = reads ? input : output;
  in_ = IsFlat(first) ? first.tensor : MakeLike(*first.tensor, flat_in_);
  if (reads && flat_in_) CopyParts(*in_, input, /*to_given=*/false);
  out_ = in_;
  if (reads && writes && overlap != Overlap::kInPlace) {
    out_ = output.tensor;
    // Overlap is one rank's matter, so it is the output that moves: the input may be symmetric.
    const auto collides = [&] {
      return paddle_lite::Overlap(*out_, *in_) &&
             !(overlap == Overlap::kOwnPart && IsOwnPartOfOutput());
    };
    if (!IsFlat(output) || collides()) out_ = MakeLike(*out_, flat_out_);
  }
  operands_.emplace(std::array{reads ? Operand::Read(*in_) : Operand::Write(*in_),
                               writes ? Operand::Write(*out_) : Operand::Read(*out_)});
  if (on_host()) {
    for (const Operand& operand : *operands_) operand.WaitOnHost();
    return;
  }
  CheckNotCaptured(*TimelineOf(stream_), "A call on a group");
  if (reads) in().ThrowIfFailed();  // The other ranks could not tell what their result is worth.
}

const Tensor* FlatTensors::MakeLike(const Tensor& like, std::optional<Tensor>& flat) const {
  const Place place = is_gpu_place(like.place()) ? like.place() : CPUPlace();
  return &flat.emplace(Empty({like.numel()}, like.dtype(), place, stream_));
}

bool FlatTensors::IsOwnPartOfOutput() const {
  return Operand::Read(*in_).data == Operand::Read(*out_).data + group_.rank() * in_->nbytes();
}

void FlatTensors::CopyParts(const Tensor& flat, Side side, bool to_given) const {
  std::int64_t copied = 0;
  const auto copy = [&](const Tensor& part) {
    if (part.numel() == 0) return;
    const Tensor dense = flat.Slice(copied, copied + part.numel()).Reshape(part.dims());
    copied += part.numel();
    if (to_given) {
      part.CopyFromAsync(dense, stream_);
    } else {
      dense.CopyFromAsync(part, stream_);
    }
  };
  if (side.parts == nullptr) return copy(*side.tensor);
  std::int64_t begin = 0;
  for (int rank = 0; rank < side.parts->ranks(); ++rank) {
    const std::int64_t end = begin + side.parts->Length(rank);
    copy(side.tensor->Slice(begin, end, side.parts->dim()));
    begin = end;
  }
}

void FlatTensors::RunOnDevice(const Announcement& announcement,
                              FunctionRef<WorkOutcome(DeviceTransport&)> queue) {
  AgreeAndQueue(group_, announcement, stream_, [&] {
    WorkOutcome outcome;
    RunOnStream(stream_, *operands_, [&] { outcome = queue(group_.device().transport()); });
    FollowOutcome(outcome, stream_, std::span(*operands_).last(output_.tensor != nullptr ? 1 : 0));
  });
}

void FlatTensors::Finish() {
  if (output_.tensor == nullptr) return;
  if (on_host() && out().storage->failures().ever_marked()) {
    out().storage->failures().Remove(out().view_bytes());
  }
  if (out_ != output_.tensor) CopyParts(*out_, output_, /*to_given=*/true);
}

}  // namespace paddle_lite::distributed
