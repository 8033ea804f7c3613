// Collectives on device memory through NCCL. What it would round, or lacks, is first turned into
// something that it reduces exactly as we promise.
#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/group/run_collective.h"
#include "framework/distributed/nccl/watched_nccl.h"
#include "framework/kernels/internal.h"
#include "memory/allocation.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using cuda::NcclCommunicator;
using cuda::NcclOp;
using kernels::gpu::Recoding;

// Converted tensors go in pieces through one buffer, so no rank can run out of memory in a call.
constexpr std::size_t kScratchBytes = 16 * kMiB;

// How NCCL sees a reduction.
struct ReductionPlan {
  ReductionPlan(DType dtype, ReduceOp reduce) : cast_to(dtype) {
    const bool compares = reduce == ReduceOp::kMin || reduce == ReduceOp::kMax;
    if (compares) op = reduce == ReduceOp::kMin ? NcclOp::kMin : NcclOp::kMax;
    if (reduce == ReduceOp::kProduct) op = NcclOp::kProduct;
    if (dtype == DType::kBool) {
      cast_to = DType::kUInt8;
      if (op == NcclOp::kSum) op = NcclOp::kMax;
    } else if (IsFloating(dtype) && SizeOf(dtype) < 4) {
      cast_to = DType::kFloat32;
    } else if (SizeOf(dtype) == 2) {
      cast_to = DType::kInt32;
    }
    sent = cast_to;
    // NCCL does not say what a NaN does to a minimum, and its average rounds every term.
    if (IsFloating(dtype) && compares) {
      sent = cast_to == DType::kFloat32 ? DType::kInt32 : DType::kInt64;
      before = op == NcclOp::kMin ? Recoding::kToKeysNanLeast : Recoding::kToKeysNanGreatest;
      after = Recoding::kFromKeys;
    } else if (reduce == ReduceOp::kAverage) {
      after = Recoding::kDivide;
    }
  }

  NcclOp op = NcclOp::kSum;
  DType cast_to;  // What the elements are cast to.
  DType sent;     // What NCCL takes them for.
  std::optional<Recoding> before;
  std::optional<Recoding> after;
};

// Casts `count` elements from each of `rows` rows, which are `stride` apart, to adjacent ones.
void Cast(void* to, DType to_dtype, const void* from, DType from_dtype, std::int64_t count,
          const Stream& stream, std::int64_t rows = 1, std::int64_t stride = 0) {
  const std::int64_t dims[] = {rows, count};
  const std::int64_t to_strides[] = {count, 1};
  const std::int64_t from_strides[] = {stride, 1};
  kernels::gpu::Copy(kernels::PlanCopy(dims, {to, to_dtype, to_strides},
                                       {const_cast<void*>(from), from_dtype, from_strides}),
                     stream);
}

memory::Allocation AllocScratch(Place place) {
  const memory::OutsideArenas outside;
  return memory::Alloc(place, kScratchBytes);
}

class NcclTransport final : public DeviceTransport {
 public:
  NcclTransport(const Group& group, Place place)
      : local_(group.local()),
        rank_(group.rank()),
        size_(group.size()),
        scratch_(AllocScratch(place)),
        last_(DefaultStream(place).Record()) {}

  ~NcclTransport() override {
    if (ForkDepth() != fork_depth_) {
      std::ignore = nccl_.release();  // Its thread and its communicator are the parent's.
      return;
    }
    nccl_.reset();
    try {
      DefaultStream(scratch_.place()).WaitFor(last_);  // The scratch is freed in this one's order.
    } catch (const Error&) {
      // The device has failed, and runs nothing more.
    }
  }

  void Connect(const cuda::NcclId& id) {
    nccl_ = std::make_unique<WatchedNccl>(local_, id, rank_, size_, scratch_.place().device());
  }

  bool PollConnection() { return nccl_->PollConnection(); }

  WorkOutcome Run(const Collective& collective, const Stream& stream) override {
    try {
      stream.WaitFor(last_);  // They share the scratch, and every rank must keep one order.
      Queue(collective, stream);
      last_ = stream.Record();
    } catch (...) {
      scratch_.DeclareUse(stream);
      throw;
    }
    return nccl_->OutcomeOfLast(stream);
  }

 private:
  void Queue(const Collective& c, const Stream& stream) {
    const cuda::StreamRef on = TimelineOf(stream)->stream();
    if (c.operation == Operation::kAllGather) {
      const NcclCommunicator::Buffers bytes = {c.out, c.in, c.count * SizeOf(c.dtype),
                                               DType::kUInt8};
      nccl_->Queue("ncclAllGather", stream, [&](auto& nccl) { nccl.AllGather(bytes, on); });
    } else if (c.operation == Operation::kBroadcast) {
      Broadcast(c, stream);
    } else if (c.operation == Operation::kAllToAll) {
      AllToAll(c, stream);
    } else if (IsBitwise(c.op)) {
      ReduceBitwise(c, stream);
    } else if (c.operation != Operation::kBarrier) {
      const ReductionPlan plan(c.dtype, c.op);
      if (plan.sent == c.dtype) {
        Reduce(c, plan, c.out, c.in, c.count, stream);
      } else {
        ReduceInScratch(c, plan, stream);
      }
    }
  }

  // NCCL's root receives too, and may write what it receives in place. Other streams may be reading
  // the root's tensor, so its copy goes to the scratch.
  void Broadcast(const Collective& c, const Stream& stream) {
    const cuda::StreamRef on = TimelineOf(stream)->stream();
    const std::size_t total = c.count * SizeOf(c.dtype);
    for (std::size_t done = 0; done < total; done += kScratchBytes) {
      const bool sends = c.root == rank_;
      const NcclCommunicator::Buffers piece = {
          sends ? scratch_.ptr() : c.out + done, (sends ? c.in : c.out) + done,
          std::min(kScratchBytes, total - done), DType::kUInt8};
      nccl_->Queue("ncclBroadcast", stream, [&](auto& nccl) { nccl.Broadcast(piece, c.root, on); });
    }
  }

  void AllToAll(const Collective& c, const Stream& stream) {
    const PartSizes& sizes = *c.sizes;
    std::vector<NcclCommunicator::Message> sent;
    std::vector<NcclCommunicator::Message> received;
    for (int other = 0; other < size_; ++other) {
      if (const std::size_t bytes = sizes.Bytes(rank_, other); bytes > 0) {
        sent.push_back(
            {const_cast<std::byte*>(c.in) + sizes.InputOffset(rank_, other), bytes, other});
      }
      if (const std::size_t bytes = sizes.Bytes(other, rank_); bytes > 0) {
        received.push_back({c.out + sizes.OutputOffset(other, rank_), bytes, other});
      }
    }
    const cuda::StreamRef on = TimelineOf(stream)->stream();
    nccl_->Queue("ncclSend and ncclRecv", stream,
                 [&](auto& nccl) { nccl.Exchange(sent, received, on); });
  }

  // NCCL has none of these, so the ranks gather the values and combine them themselves.
  void ReduceBitwise(const Collective& c, const Stream& stream) {
    const cuda::StreamRef on = TimelineOf(stream)->stream();
    auto* const gathered = static_cast<std::byte*>(scratch_.ptr());
    const bool scatters = c.operation == Operation::kReduceScatter;
    const std::size_t total = c.count * SizeOf(c.dtype);
    const std::size_t step = RoundDown(kScratchBytes / size_, kCacheLine);
    for (int part = 0; part < (scatters ? size_ : 1); ++part) {
      for (std::size_t done = 0; done < total; done += step) {
        const std::size_t bytes = std::min(step, total - done);
        const NcclCommunicator::Buffers piece = {gathered, c.in + part * total + done, bytes,
                                                 DType::kUInt8};
        nccl_->Queue("ncclAllGather", stream, [&](auto& nccl) { nccl.AllGather(piece, on); });
        if (scatters ? part == rank_ : Receives(c)) FoldGathered(c, c.out + done, bytes, stream);
      }
    }
  }

  // The scratch has `bytes` of each rank's. The kernel takes a limited number of them at a time.
  void FoldGathered(const Collective& c, std::byte* out, std::size_t bytes, const Stream& stream) {
    std::vector<const std::byte*> sources;
    for (int rank = 0; rank < size_; ++rank) {
      sources.push_back(static_cast<const std::byte*>(scratch_.ptr()) + rank * bytes);
      if (sources.size() < kernels::gpu::kMaxRanks && rank + 1 < size_) continue;
      kernels::gpu::ReduceSources(out, sources, static_cast<std::int64_t>(bytes / SizeOf(c.dtype)),
                                  c.dtype, FoldOf(c.op), stream);
      sources = {out};
    }
  }

  bool Receives(const Collective& c) const {
    return c.operation != Operation::kReduce || c.root == rank_;
  }

  void Reduce(const Collective& c, const ReductionPlan& plan, void* out, const void* in,
              std::int64_t count, const Stream& stream) {
    const cuda::StreamRef on = TimelineOf(stream)->stream();
    const NcclCommunicator::Buffers buffers = {Receives(c) ? out : nullptr, in,
                                               static_cast<std::size_t>(count), plan.sent};
    if (c.operation == Operation::kAllReduce) {
      nccl_->Queue("ncclAllReduce", stream,
                   [&](auto& nccl) { nccl.AllReduce(buffers, plan.op, on); });
    } else if (c.operation == Operation::kReduce) {
      nccl_->Queue("ncclReduce", stream,
                   [&](auto& nccl) { nccl.Reduce(buffers, plan.op, c.root, on); });
    } else {
      nccl_->Queue("ncclReduceScatter", stream,
                   [&](auto& nccl) { nccl.ReduceScatter(buffers, plan.op, on); });
    }
    if (plan.after && Receives(c)) {
      kernels::gpu::Recode(out, count, plan.cast_to, *plan.after, size_, stream);
    }
  }

  void ReduceInScratch(const Collective& c, const ReductionPlan& plan, const Stream& stream) {
    const bool scatters = c.operation == Operation::kReduceScatter;
    const int parts = scatters ? size_ : 1;
    auto* const work = static_cast<std::byte*>(scratch_.ptr());
    const auto step = static_cast<std::int64_t>(kScratchBytes / SizeOf(plan.cast_to) / parts);
    for (std::int64_t done = 0; done < c.count; done += step) {
      const std::int64_t count = std::min(step, c.count - done);
      const std::size_t offset = done * SizeOf(c.dtype);
      Cast(work, plan.cast_to, c.in + offset, c.dtype, count, stream, parts, c.count);
      if (plan.before) {
        kernels::gpu::Recode(work, count * parts, plan.cast_to, *plan.before, 1, stream);
      }
      // NCCL scatters in place only into the rank's own part.
      std::byte* const result = work + (scatters ? rank_ * count * SizeOf(plan.cast_to) : 0);
      Reduce(c, plan, result, work, count, stream);
      if (Receives(c)) Cast(c.out + offset, c.dtype, result, plan.cast_to, count, stream);
    }
  }

  const std::shared_ptr<LocalRanks> local_;
  const int rank_;
  const int size_;
  const int fork_depth_ = ForkDepth();
  const memory::Allocation scratch_;
  Event last_;
  std::unique_ptr<WatchedNccl> nccl_;
};

// NCCL would wait for ever for a rank whose set-up has failed, so the ranks keep asking each other.
void AwaitConnection(Group& group, NcclTransport& transport) {
  std::int32_t connected = 0;
  auto* const bytes = reinterpret_cast<std::byte*>(&connected);
  while (connected == 0) {
    PrepareOrRefuse(group, [&] { connected = transport.PollConnection() ? 1 : 0; });
    Agree(group, Announcement());
    group.host_transport().Run(
        {Operation::kAllReduce, bytes, bytes, 1, DType::kInt32, ReduceOp::kMin}, nullptr, nullptr);
  }
}

}  // namespace

bool HasNccl() { return cuda::DeviceCount() > 0 && cuda::CanLoadNccl(); }

std::unique_ptr<DeviceTransport> MakeNcclTransport(Group& group, Place place) {
  std::unique_ptr<NcclTransport> transport;
  cuda::NcclId id = {};
  PrepareOrRefuse(group, [&] {
    cuda::RequireNccl();
    transport = std::make_unique<NcclTransport>(group, place);
    if (group.rank() == 0) id = cuda::MakeNcclId();
  });
  Agree(group, Announcement());
  auto* const bytes = reinterpret_cast<std::byte*>(id.data());
  group.host_transport().Run({Operation::kBroadcast, bytes, bytes, sizeof(id)}, nullptr, nullptr);
  PrepareOrRefuse(group, [&] { transport->Connect(id); });
  Agree(group, Announcement());
  AwaitConnection(group, *transport);
  return transport;
}

}  // namespace paddle_lite::distributed
