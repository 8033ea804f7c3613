// From tensors to a transport's Collective: checks, contiguous copies, and the ranks' agreement.
#include <array>

#include "framework/distributed/group/peer_buffers.h"
#include "framework/distributed/group/run_collective.h"
#include "framework/distributed/group/stream_order.h"
#include "framework/distributed/multicast/multicast_collectives.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace distributed {
namespace {

using enum Operation;

struct CollectiveRequest {
  Operation operation;
  const Tensor& output;
  const Tensor& input;
  ReduceOp op;
  int root;
  const CollectiveOptions& options;

  bool reduces() const { return operation != kAllGather && operation != kBroadcast; }
  bool in_place() const { return operation != kAllGather && operation != kReduceScatter; }
};

void CheckReducible(std::string_view name, DType dtype, ReduceOp op) {
  RefuseStorageOnly(name, dtype);
  if (op == ReduceOp::kAverage && !IsFloating(PartOf(dtype))) {
    Fail(ErrorCode::kInvalidArgument, name, " cannot average ", dtype, ". Sum it and divide.");
  }
  if (IsComplex(dtype) && (op == ReduceOp::kMin || op == ReduceOp::kMax)) {
    Fail(ErrorCode::kInvalidArgument, name, " cannot take the ",
         op == ReduceOp::kMin ? "minimum" : "maximum", " of ", dtype,
         ", which has no order. Sum or average it, or reduce its moduli as a real tensor.");
  }
}

class CollectiveCall {
 public:
  CollectiveCall(const ProcessGroup& handle, const CollectiveRequest& request)
      : group_(GroupAccess::Of(handle)), request_(request) {}

  void Run() {
    const nvtx::Range range(NameOf(request_.operation));
    if (IsMulticast(request_.options.algorithm)) {
      return RunMulticast(group_, request_.operation, request_.output, request_.input, request_.op,
                          request_.root, request_.options);
    }
    RunCollective(
        group_, request_.operation, {TensorsInUse(request_.output), TensorsInUse(request_.input)},
        [&] {
          Check();
          MakeContiguous();
          Describe();
        },
        [&] { Exchange(); });
  }

 private:
  void Exchange() {
    if (collective_.count == 0) return Agree(group_, *announcement_);
    if (IsHostStream(*stream_)) {
      RunOnHost(group_, collective_, *announcement_);
      const Operand& out = operands_->back();
      if (writes_ && out.storage->failures().ever_marked())
        out.storage->failures().Remove(out.view_bytes());
    } else {
      RunOnDevice();
    }
    if (out_ != &request_.output && writes_) ForEachPart(*out_, request_.output, /*to_given=*/true);
  }

  void Check() {
    const Tensor& output = request_.output;
    const Tensor& input = request_.input;
    const std::string_view name = NameOf(request_.operation);
    const Place place = input.place();
    stream_ = &KernelStream(place, request_.options.stream);
    if (request_.reduces()) {
      RefusePinned(input, "The tensor to reduce");
      CheckReducible(name, input.dtype(), request_.op);
    }
    if (request_.root < 0 || request_.root >= group_.size()) {
      Fail(ErrorCode::kOutOfRange, name, "'s root is ", request_.root, ", but the ranks are 0 to ",
           group_.size() - 1, ".");
    }
    if (is_gpu_place(place)) {
      group_.BackendFor(place);  // Throws if there is none.
      if (group_.device().place().value_or(place) != place) {
        Fail(ErrorCode::kInvalidArgument, "This rank's device in the group is ",
             *group_.device().place(), ", but ", name, " was given a tensor on ", place, ".");
      }
    }
    const bool root = group_.rank() == request_.root;
    writes_ = request_.operation == kReduce ? root : request_.operation != kBroadcast || !root;
    reads_ = request_.operation != kBroadcast || root;
    if (writes_) CheckWritable(output, "The output");
    if (request_.in_place() && request_.options.dim != 0) {
      Fail(ErrorCode::kInvalidArgument, name, " works on the whole tensor, and takes no dim.");
    }
    if (request_.in_place()) return;

    if (output.place() != place || output.dtype() != input.dtype()) {
      Fail(ErrorCode::kInvalidArgument, name, "'s input is ", input.dtype(), " on ", place,
           ", but its output is ", output.dtype(), " on ", output.place(), ".");
    }
    const bool gathers = request_.operation == kAllGather;
    Shape whole = (gathers ? input : output).dims();
    dim_ = CheckedDim(request_.options.dim, whole);
    if (__builtin_mul_overflow(whole[dim_], group_.size(), &whole[dim_]) ||
        whole != (gathers ? output : input).dims()) {
      Fail(ErrorCode::kInvalidArgument, name, " on ", group_.size(), " ranks along dimension ",
           dim_, " needs its ", gathers ? "output" : "input", " to be ", whole, ", not ",
           (gathers ? output : input).dims(), ".");
    }
  }

  // Whether the ranks' parts of a whole tensor follow each other in aligned memory.
  bool InRankOrder(const Tensor& tensor, bool whole) const {
    const auto is_one = [](std::int64_t size) { return size == 1; };
    return tensor.is_contiguous() && IsAligned(tensor) &&
           (!whole || std::all_of(tensor.dims().begin(), tensor.dims().begin() + dim_, is_one));
  }

  // Copies between the caller's tensor and a flat one that has the ranks' parts one after another.
  void ForEachPart(const Tensor& flat, const Tensor& given, bool to_given) const {
    const bool whole = request_.operation == (to_given ? kAllGather : kReduceScatter);
    const int parts = whole ? group_.size() : 1;
    const std::int64_t count = given.numel() / parts;
    for (int i = 0; i < parts; ++i) {
      const std::int64_t length = whole ? given.dims()[dim_] / parts : 0;
      const Tensor part = whole ? given.Slice(i * length, (i + 1) * length, dim_) : given;
      const Tensor dense = flat.Slice(i * count, (i + 1) * count).Reshape(part.dims());
      if (to_given) {
        part.CopyFromAsync(dense, *stream_);
      } else {
        dense.CopyFromAsync(part, *stream_);
      }
    }
  }

  void MakeContiguous() {
    const Tensor& output = request_.output;
    const Tensor& input = request_.input;
    const auto flat_like = [&](const Tensor& like) {
      return Empty({like.numel()}, like.dtype(),
                   is_gpu_place(like.place()) ? like.place() : CPUPlace(), *stream_);
    };
    in_ = &input;
    out_ = &output;
    // Overlap is one rank's matter, so it is the output that moves: the input may be symmetric.
    if (!InRankOrder(input, request_.operation == kReduceScatter)) {
      in_ = &flat_in_.emplace(flat_like(input));
      if (reads_) ForEachPart(*in_, input, /*to_given=*/false);
      if (request_.in_place()) out_ = in_;
    }
    if (!request_.in_place() &&
        (!InRankOrder(output, request_.operation == kAllGather) || Overlap(output, *in_))) {
      out_ = &flat_out_.emplace(flat_like(output));
    }
  }

  void Describe() {
    const Tensor& input = request_.input;
    const Operand in = reads_ ? Operand::Read(*in_) : Operand::Write(*in_);
    const Operand out = writes_ ? Operand::Write(*out_) : Operand::Read(*out_);
    operands_.emplace(std::array{in, out});
    const bool all_reduce = request_.operation == kAllReduce;
    const std::int64_t count = request_.operation == kReduceScatter ? out_->numel() : in_->numel();
    // A transport sees a complex element as two real ones. The signature has the tensor's dtype.
    collective_ = {
        .operation = request_.operation,
        .out = out.data,
        .in = in.data,
        .count = count * PartsIn(input.dtype()),
        .dtype = PartOf(input.dtype()),
        .op = request_.op,
        .root = request_.root,
        .algorithm = all_reduce ? request_.options.algorithm : CollectiveAlgorithm::kAuto};
    CallSignature& signature =
        announcement_.emplace(request_.operation, input.dims(), input.dtype(), in.place())
            .signature;
    signature.op = collective_.op;
    signature.algorithm = collective_.algorithm;
    signature.dim = static_cast<std::int16_t>(dim_);
    signature.root = collective_.root;
    // Gathering in place takes another part of the buffer from each rank, so that is staged.
    const bool in_own_output =
        request_.operation == kAllGather && in.storage == Operand::Read(request_.output).storage;
    if (collective_.count > 0 && !in_own_output) {
      collective_.peers =
          FindRendezvous(*in.storage, *group_.local()).get();  // The tensor keeps it.
    }
    if (collective_.peers != nullptr) {
      collective_.offset = in.data - in.storage->data();
      signature.buffer_id = collective_.peers->id;
      signature.buffer_offset = static_cast<std::int64_t>(collective_.offset);
    }
    if (IsHostStream(*stream_)) {
      for (const Operand& operand : *operands_) operand.WaitOnHost();
      return;
    }
    TimelineOf(*stream_)->RefuseCapture();
    if (reads_) in.ThrowIfFailed();  // The other ranks could not tell what their result is worth.
  }

  void RunOnDevice() {
    AgreeAndQueue(group_, *announcement_, *stream_, [&] {
      WorkOutcome outcome;
      RunOnStream(*stream_, *operands_,
                  [&] { outcome = group_.device().transport().Run(collective_, *stream_); });
      FollowOutcome(outcome, *stream_, std::span(*operands_).last(writes_ ? 1 : 0));
    });
  }

  Group& group_;
  const CollectiveRequest& request_;
  const Stream* stream_ = nullptr;
  int dim_ = 0;
  bool reads_ = true;
  bool writes_ = true;
  std::optional<Tensor> flat_in_;
  std::optional<Tensor> flat_out_;
  const Tensor* in_ = nullptr;
  const Tensor* out_ = nullptr;
  std::optional<std::array<Operand, 2>> operands_;
  Collective collective_;
  std::optional<Announcement> announcement_;
};

}  // namespace

}  // namespace distributed

using distributed::CollectiveCall;
using distributed::Operation;

void ProcessGroup::AllReduce(const Tensor& tensor, ReduceOp op,
                             const CollectiveOptions& options) const {
  CollectiveCall(*this, {Operation::kAllReduce, tensor, tensor, op, 0, options}).Run();
}

void ProcessGroup::Reduce(const Tensor& tensor, int root, ReduceOp op,
                          const CollectiveOptions& options) const {
  CollectiveCall(*this, {Operation::kReduce, tensor, tensor, op, root, options}).Run();
}

void ProcessGroup::ReduceScatter(const Tensor& output, const Tensor& input, ReduceOp op,
                                 const CollectiveOptions& options) const {
  CollectiveCall(*this, {Operation::kReduceScatter, output, input, op, 0, options}).Run();
}

void ProcessGroup::AllGather(const Tensor& output, const Tensor& input,
                             const CollectiveOptions& options) const {
  CollectiveCall(*this, {Operation::kAllGather, output, input, ReduceOp::kSum, 0, options}).Run();
}

void ProcessGroup::Broadcast(const Tensor& tensor, int root,
                             const CollectiveOptions& options) const {
  CollectiveCall(*this, {Operation::kBroadcast, tensor, tensor, ReduceOp::kSum, root, options})
      .Run();
}

void ProcessGroup::Barrier() const {
  const nvtx::Range range("Barrier");
  RunCollective(
      *group_, Operation::kBarrier, {}, [] {}, [&] { Agree(*group_, {}); });
}

}  // namespace paddle_lite
