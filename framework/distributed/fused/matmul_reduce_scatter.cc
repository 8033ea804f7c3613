#include <algorithm>

#include "framework/distributed/fused/arguments.h"
#include "framework/distributed/fused/workspace.h"
#include "framework/distributed/group/call_details.h"
#include "framework/tensor/factories.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace distributed {
namespace {

// Of a part's rows, or its columns on the last dimension. Each part's matmul reads all of the other
// factor again.
constexpr std::int64_t kLeastLines = 128;

// The constructor checks the arguments and prepares, without the other ranks.
class MatmulReduceScatterCall {
 public:
  MatmulReduceScatterCall(const Tensor& output, const Tensor& a, const Tensor& b,
                          const ProcessGroup& group, ReduceOp op, const FusedMatmulOptions& options)
      : args_({&output, 1}, a, {&b, 1}, options),
        output_(output),
        group_(group),
        ranks_(group.size()),
        op_(op) {
    if (op != ReduceOp::kSum && op != ReduceOp::kAverage) {
      Fail(ErrorCode::kInvalidArgument,
           "MatmulReduceScatter sums or averages. Use Matmul and ReduceScatter for anything else.");
    }
    if (options.gathered) {
      Fail(ErrorCode::kInvalidArgument, "options.gathered is only for AllGatherMatmul.");
    }
    CheckDepth(args_.bs[0], a.dims()[args_.last()]);
    const Shape whole = With(a.dims(), args_.last(), b.dims()[1]);
    if (whole[args_.dim] % ranks_ != 0) {
      Fail(ErrorCode::kInvalidArgument, "Dimension ", args_.dim, " of the product, of shape ",
           whole, ", does not split evenly among ", ranks_, " ranks. Pad it.");
    }
    CheckOutputDims(output, With(whole, args_.dim, whole[args_.dim] / ranks_),
                    "MatmulReduceScatter's output");

    a_ = Widened(args_.a, args_.stream);
    const std::int64_t n = output.dims()[args_.last()];
    const bool worthwhile =
        args_.dim == args_.last() ? n >= kLeastLines : output.numel() / kLeastLines >= n;
    if (ShouldPipeline(group, args_.place(), worthwhile, options.pipelined) && output.numel() > 0) {
      workspace_.emplace(group, args_.place(), ranks_ * output.nbytes());
    } else {
      MultiplyWhole();
    }
  }

  void Run() {
    Group& group = GroupAccess::Of(group_);
    Announcement call(Operation::kMatmulReduceScatter, output_.dims(), output_.dtype(),
                      args_.place());
    call.signature.dim = static_cast<std::int16_t>(args_.dim);
    call.signature.op = op_;
    AgreeOnDetails(group, call, workspace_ ? "pipelined = true" : "pipelined = false");
    if (workspace_ && !workspace_->Connect()) {
      workspace_.reset();
      PrepareOrRefuse(group, [&] { MultiplyWhole(); });
    }
    if (!workspace_) {
      return group_.ReduceScatter(output_, product_, op_,
                                  {.dim = args_.dim, .stream = args_.stream});
    }
    workspace_->Run(Operation::kMatmulReduceScatter, args_.stream,
                    [&](const FusedWorkspace& space) { SendEachPart(space); });
  }

 private:
  void MultiplyWhole() {
    const Shape whole = With(output_.dims(), args_.dim, output_.dims()[args_.dim] * ranks_);
    product_ = Empty(whole, output_.dtype(), args_.place(), args_.stream);
    Multiply(product_, a_, args_.bs[0], args_.stream);
  }

  void MultiplyPart(const Tensor& out, int rank) const {
    const bool on_last = args_.dim == args_.last();
    ScaledMatrix a = a_;
    ScaledMatrix b = args_.bs[0];
    ScaledMatrix& split = on_last ? b : a;
    const int dim = on_last ? 1 : args_.dim;
    split.values = Part(split.values, rank, ranks_, dim);
    if (split.scale) split.scale = Part(*split.scale, rank, ranks_, dim);
    Multiply(out, a, b, args_.stream);
  }

  // A rank's buffer has a slot for each rank's part. The CPU multiplies straight into it, and a
  // device copies the part there while the next matmul runs.
  void SendEachPart(const FusedWorkspace& space) {
    const int me = group_.rank();
    const Shape& dims = output_.dims();
    const DType dtype = output_.dtype();
    for (int step = 1; step <= ranks_; ++step) {
      const int rank = (me + step) % ranks_;
      workspace_->Compute([&] {
        const Tensor slot = space.peers.Buffer(rank, dims, dtype, me * output_.numel());
        if (IsHostStream(args_.stream)) return MultiplyPart(slot, rank);
        const Tensor part = Empty(dims, dtype, args_.place(), args_.stream);
        MultiplyPart(part, rank);
        slot.CopyFromAsync(part, space.transfers);
      });
      if (rank != me) space.peers.PutSignal(rank, {.stream = space.transfers});
    }
    for (int step = 1; step < ranks_; ++step) {
      space.peers.WaitSignal((me + ranks_ - step) % ranks_, {.stream = args_.stream});
    }
    workspace_->Compute([&] {
      Sum(output_, space.peers.Buffer(me, {ranks_, output_.numel()}, dtype),
          op_ == ReduceOp::kAverage ? ranks_ : 1, args_.stream);
    });
  }

  const FusedArguments args_;
  const Tensor output_;
  const ProcessGroup group_;
  const int ranks_;
  const ReduceOp op_;
  ScaledMatrix a_;  // Widened.
  Tensor product_;  // Only without a pipeline.
  std::optional<WorkspaceUse> workspace_;
};

}  // namespace
}  // namespace distributed

void MatmulReduceScatter(const Tensor& output, const Tensor& a, const Tensor& b,
                         const ProcessGroup& group, ReduceOp op,
                         const FusedMatmulOptions& options) {
  const nvtx::Range range("MatmulReduceScatter");
  std::optional<distributed::MatmulReduceScatterCall> call;
  RunCollective(
      GroupAccess::Of(group), distributed::Operation::kMatmulReduceScatter,
      {TensorsInUse(output), TensorsInUse(a), TensorsInUse(b), TensorsInUse(options.a_scale),
       TensorsInUse(options.b_scales)},
      [&] { call.emplace(output, a, b, group, op, options); }, [&] { call->Run(); });
}

}  // namespace paddle_lite
