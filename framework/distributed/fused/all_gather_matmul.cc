#include "framework/distributed/fused/arguments.h"
#include "framework/distributed/fused/workspace.h"
#include "framework/distributed/group/call_details.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace distributed {
namespace {

// Each shard's matmul reads all of b again, and on the last dimension all of the sums.
constexpr std::int64_t kLeastRows = 128;
constexpr std::int64_t kLeastDepth = 1024;

// The constructor checks the arguments and prepares, without the other ranks.
class AllGatherMatmulCall {
 public:
  AllGatherMatmulCall(std::span<const Tensor> outputs, const Tensor& a, std::span<const Tensor> bs,
                      const ProcessGroup& group, const FusedMatmulOptions& options)
      : args_(outputs, a, bs, options),
        outputs_(outputs),
        group_(group),
        ranks_(group.size()),
        on_last_(args_.dim == args_.last()),
        whole_{options.gathered.value_or(Tensor())} {
    const Shape joined = Joined(a.dims());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      CheckDepth(args_.bs[i], joined[args_.last()]);
      CheckOutputDims(outputs[i], With(joined, args_.last(), bs[i].dims()[1]),
                      "AllGatherMatmul's output");
    }
    if (options.gathered) CheckOutputDims(*options.gathered, joined, "options.gathered");

    const std::int64_t k = a.dims()[args_.last()];
    const bool worthwhile = on_last_ ? k >= kLeastDepth : a.numel() / kLeastRows >= k;
    if (ShouldPipeline(group, args_.place(), worthwhile, options.pipelined) && a.numel() > 0) {
      workspace_.emplace(group, args_.place(), ScaleBytes() + a.nbytes());
    }
    Allocate();
  }

  void Run() {
    Group& group = GroupAccess::Of(group_);
    const Tensor& a = args_.a.values;
    Announcement call(Operation::kAllGatherMatmul, a.dims(), a.dtype(), args_.place());
    call.signature.dim = static_cast<std::int16_t>(args_.dim);
    AgreeOnDetails(group, call, workspace_ ? "pipelined = true" : "pipelined = false");
    if (workspace_ && !workspace_->Connect()) {
      workspace_.reset();
      PrepareOrRefuse(group, [&] { Allocate(); });
    }
    if (workspace_) {
      return workspace_->Run(Operation::kAllGatherMatmul, args_.stream,
                             [&](const FusedWorkspace& space) { MultiplyOnArrival(space); });
    }
    const CollectiveOptions options = {.dim = args_.dim, .stream = args_.stream};
    group_.AllGather(whole_.values, a, options);
    if (whole_.scale) group_.AllGather(*whole_.scale, *args_.a.scale, options);
    FailTogether(group, Operation::kAllGatherMatmul, [&] { MultiplyWhole(); });
  }

 private:
  void Allocate() {
    const ScaledMatrix& a = args_.a;
    if (!workspace_) {
      if (!whole_.values.IsInitialized())
        whole_.values = New(Joined(a.values.dims()), a.values.dtype());
      if (a.scale) whole_.scale = New(Joined(a.scale->dims()), DType::kFloat32);
    }
    sums_.clear();
    if (on_last_ && (workspace_ || a.scale)) {
      for (const Tensor& output : outputs_) sums_.push_back(New(output.dims(), DType::kFloat32));
    }
  }

  Shape Joined(const Shape& dims) const { return With(dims, args_.dim, dims[args_.dim] * ranks_); }
  Tensor New(const Shape& dims, DType dtype) const {
    return Empty(dims, dtype, args_.place(), args_.stream);
  }
  Tensor PartOf(const Tensor& tensor, int rank) const {
    return Part(tensor, rank, ranks_, args_.dim);
  }

  // A rank's buffer holds its scales, padded so that the values after them are aligned.
  std::size_t ScaleBytes() const {
    return args_.a.scale ? RoundUp(args_.a.scale->nbytes(), 256) : 0;
  }
  ScaledMatrix Posted(const SymmetricMemory& peers, int rank) const {
    const ScaledMatrix& a = args_.a;
    ScaledMatrix posted = {peers.Buffer(rank, a.values.dims(), a.values.dtype(),
                                        static_cast<std::int64_t>(ScaleBytes()))};
    if (a.scale) posted.scale = peers.Buffer(rank, a.scale->dims(), DType::kFloat32);
    return posted;
  }

  // On the last dimension, the shards must come in rank order.
  void MultiplyShard(const ScaledMatrix& shard, int rank) const {
    const ScaledMatrix a = Widened(shard, args_.stream);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const ScaledMatrix& b = args_.bs[i];
      if (on_last_) {
        Multiply(rank == ranks_ - 1 ? outputs_[i] : sums_[i], a,
                 {Part(b.values, rank, ranks_, 0), b.scale}, args_.stream,
                 rank == 0 ? std::nullopt : std::optional(sums_[i]));
      } else {
        Multiply(PartOf(outputs_[i], rank), a, b, args_.stream);
      }
    }
  }

  void MultiplyWhole() const {
    if (whole_.scale && on_last_) {  // Each rank's columns have scales of their own.
      for (int rank = 0; rank < ranks_; ++rank) {
        MultiplyShard({PartOf(whole_.values, rank), PartOf(*whole_.scale, rank)}, rank);
      }
      return;
    }
    const ScaledMatrix a = Widened(whole_, args_.stream);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      Multiply(outputs_[i], a, args_.bs[i], args_.stream);
    }
  }

  // The CPU multiplies straight from the other rank's buffer. A device's matmul would cross the
  // link many times, so the shard is copied, while the matmul before it runs.
  ScaledMatrix Receive(const FusedWorkspace& space, int rank) const {
    ScaledMatrix shard = Posted(space.peers, rank);
    if (IsHostStream(space.transfers)) return shard;
    shard.values = shard.values.Clone(space.transfers);
    if (shard.scale) shard.scale = shard.scale->Clone(space.transfers);
    return shard;
  }

  void MultiplyOnArrival(const FusedWorkspace& space) {
    const int me = group_.rank();
    workspace_->Compute([&] {
      const ScaledMatrix posted = Posted(space.peers, me);
      posted.values.CopyFromAsync(args_.a.values, space.transfers);
      if (posted.scale) posted.scale->CopyFromAsync(*args_.a.scale, space.transfers);
    });
    for (int step = 1; step < ranks_; ++step) {
      space.peers.PutSignal((me + ranks_ - step) % ranks_, {.stream = space.transfers});
    }
    for (int step = 0; step < ranks_; ++step) {
      const int rank = on_last_ ? step : (me + step) % ranks_;
      if (rank != me) space.peers.WaitSignal(rank, {.stream = space.transfers});
      workspace_->Compute([&] {
        const ScaledMatrix shard = rank == me ? args_.a : Receive(space, rank);
        MultiplyShard(shard, rank);
        if (whole_.values.IsInitialized()) {
          PartOf(whole_.values, rank).CopyFromAsync(shard.values, args_.stream);
        }
      });
    }
  }

  const FusedArguments args_;
  const std::span<const Tensor> outputs_;
  const ProcessGroup group_;
  const int ranks_;
  const bool on_last_;
  ScaledMatrix whole_;        // The joined `a`. A pipeline has it only if the caller wants it.
  std::vector<Tensor> sums_;  // Of each output's partial products so far.
  std::optional<WorkspaceUse> workspace_;
};

}  // namespace
}  // namespace distributed

void AllGatherMatmul(const TensorList& outputs, const Tensor& a, const TensorList& bs,
                     const ProcessGroup& group, const FusedMatmulOptions& options) {
  const nvtx::Range range("AllGatherMatmul");
  const std::span<const Tensor> products = TensorAccess::SpanOf(outputs);
  const std::span<const Tensor> rights = TensorAccess::SpanOf(bs);
  std::optional<distributed::AllGatherMatmulCall> call;
  RunCollective(
      GroupAccess::Of(group), distributed::Operation::kAllGatherMatmul,
      {TensorsInUse(products), TensorsInUse(a), TensorsInUse(rights),
       TensorsInUse(options.gathered), TensorsInUse(options.a_scale),
       TensorsInUse(options.b_scales)},
      [&] { call.emplace(products, a, rights, group, options); }, [&] { call->Run(); });
}

}  // namespace paddle_lite
