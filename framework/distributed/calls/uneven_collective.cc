#include "framework/distributed/calls/uneven_collective.h"

#include "framework/distributed/group/run_collective.h"

namespace paddle_lite::distributed {

using enum Operation;

bool UnevenCollective::Serves(const CollectiveRequest& request, const CheckedRequest& checked) {
  if (request.operation == kAllGather) return !checked.output_parts->equal();
  if (request.operation == kReduceScatter) return !checked.input_parts->equal();
  return request.operation == kGather || request.operation == kScatter ||
         request.operation == kAllToAll;
}

UnevenCollective::UnevenCollective(Group& group, const CollectiveRequest& request,
                                   const CheckedRequest& checked)
    : group_(group),
      request_(request),
      stream_(*checked.stream),
      flat_(group, stream_, SideOf(checked.input, checked.input_parts),
            SideOf(checked.output, checked.output_parts), FlatTensors::Overlap::kNone),
      dtype_(flat_.input().dtype()),
      shapes_(group, request, checked),
      sizes_(group.size()) {}

void UnevenCollective::Run() {
  Announcement announcement(request_.operation, {}, dtype_, flat_.in().place());
  announcement.signature.op = request_.op;
  announcement.signature.root = request_.root;
  announcement.signature.uneven = 1;
  shapes_.Exchange(group_, announcement);

  const bool by_root = request_.operation == kAllGather || request_.operation == kReduceScatter;
  const std::vector<Collective> steps = by_root ? StepForEachRoot() : OneAllToAll();
  if (steps.empty()) return;
  if (flat_.on_host()) {
    for (const Collective& step : steps) group_.host_transport().Run(step, nullptr, nullptr);
  } else {
    flat_.RunOnDevice(announcement, [&](DeviceTransport& transport) {
      WorkOutcome last;  // It fails if an earlier one does.
      for (const Collective& step : steps) last = transport.Run(step, stream_);
      return last;
    });
  }
  if (request_.operation == kAllGather) CopyOwnPart();
  flat_.Finish();
}

std::vector<Collective> UnevenCollective::StepForEachRoot() const {
  const bool gathers = request_.operation == kAllGather;
  std::vector<Collective> steps;
  std::size_t at = 0;
  for (int root = 0; root < group_.size(); ++root) {
    const std::int64_t count = shapes_.Count(root, root);
    if (count == 0) continue;
    steps.push_back({.operation = gathers ? kBroadcast : kReduce,
                     .out = flat_.out().data + (gathers ? at : 0),
                     .in = flat_.in().data + (gathers ? 0 : at),
                     .count = count * PartsIn(dtype_),
                     .dtype = PartOf(dtype_),
                     .op = request_.op,
                     .root = root,
                     .part_of = request_.operation});
    at += count * SizeOf(dtype_);
  }
  return steps;
}

std::vector<Collective> UnevenCollective::OneAllToAll() {
  std::int64_t total = 0;
  for (int from = 0; from < group_.size(); ++from) {
    for (int to = 0; to < group_.size(); ++to) {
      const std::size_t bytes = shapes_.Count(from, to) * SizeOf(dtype_);
      sizes_.Set(from, to, bytes);
      total += static_cast<std::int64_t>(bytes);
    }
  }
  if (total == 0) return {};
  return {{.operation = kAllToAll,
           .out = flat_.out().data,
           .in = flat_.in().data,
           .count = total,
           .part_of = request_.operation,
           .sizes = &sizes_}};
}

void UnevenCollective::CopyOwnPart() const {
  const std::int64_t count = flat_.input().numel();
  if (count == 0) return;
  std::int64_t begin = 0;
  for (int rank = 0; rank < group_.rank(); ++rank) begin += shapes_.Count(rank, rank);
  const Tensor own = flat_.output().Reshape({-1}).Slice(begin, begin + count);
  own.CopyFromAsync(flat_.input().Reshape({-1}), stream_);
}

}  // namespace paddle_lite::distributed
