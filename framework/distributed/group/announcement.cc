#include "framework/distributed/group/announcement.h"

#include <algorithm>

#include "framework/distributed/group/option_names.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

std::string Describe(const Announcement& announcement) {
  using enum Operation;
  const CallSignature& call = announcement.signature;
  std::string text(NameOf(call.operation));
  if (call.operation == kBarrier || call.operation == kSaveState || call.operation == kLoadState)
    return text;
  text += StrCat(" of ", call.dtype, call.uneven != 0 ? " parts" : ToString(announcement.dims),
                 call.on_device ? " on a device" : " on the host");
  if (call.operation == kAllReduce || call.operation == kReduce ||
      call.operation == kReduceScatter || call.operation == kMatmulReduceScatter) {
    text += StrCat(", ", NameOf(call.op));
  }
  if (call.operation == kReduce || call.operation == kBroadcast || call.operation == kGather ||
      call.operation == kScatter || call.root != 0) {
    text += StrCat(", root ", call.root);
  }
  if (call.dim != 0) text += StrCat(", dim ", call.dim);
  if (call.algorithm != CollectiveAlgorithm::kAuto) {
    text += StrCat(", ", NameOf(call.algorithm));
  }
  if (call.buffer_id != 0) {
    text += StrCat(", at byte ", call.buffer_offset, " of symmetric buffer ", call.buffer_id);
  }
  return text;
}

}  // namespace

std::string_view NameOf(Operation operation) {
  switch (operation) {
    case Operation::kBarrier:
      return "Barrier";
    case Operation::kAllReduce:
      return "AllReduce";
    case Operation::kReduce:
      return "Reduce";
    case Operation::kReduceScatter:
      return "ReduceScatter";
    case Operation::kAllGather:
      return "AllGather";
    case Operation::kBroadcast:
      return "Broadcast";
    case Operation::kRendezvous:
      return "Rendezvous";
    case Operation::kAllGatherMatmul:
      return "AllGatherMatmul";
    case Operation::kMatmulReduceScatter:
      return "MatmulReduceScatter";
    case Operation::kGlobalNorm:
      return "GlobalNorm";
    case Operation::kSubgroup:
      return "Subgroup";
    case Operation::kSaveState:
      return "SaveState";
    case Operation::kLoadState:
      return "LoadState";
    case Operation::kGather:
      return "Gather";
    case Operation::kScatter:
      return "Scatter";
    case Operation::kAllToAll:
      return "AllToAll";
    case Operation::kSend:
      return "Send";
    case Operation::kRecv:
      return "Recv";
    case Operation::kMulticastPointer:
      return "MulticastPointer";
  }
  return "an unknown call";
}

Announcement::Announcement(Operation operation, const Shape& shape, DType dtype, Place place)
    : signature{.operation = operation, .dtype = dtype, .on_device = is_gpu_place(place)},
      dims(shape) {
  std::uint64_t& hash = signature.dims_hash;
  for (const std::int64_t dim : shape) {
    hash = (hash + static_cast<std::uint64_t>(dim) + 1) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32;
  }
}

std::string DescribeDisagreement(int rank, const Announcement& call, int other_rank,
                                 const Announcement& other_call) {
  return StrCat("The ranks disagree. Rank ", rank, " called ", Describe(call), ", but rank ",
                other_rank, " called ", Describe(other_call), ".");
}

void CheckAgreement(std::span<const RankAnnouncement> all) {
  const auto name = [&](std::size_t rank) {
    return all[rank].name < 0 ? static_cast<int>(rank) : all[rank].name;
  };
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (!all[rank].announcement->signature.refused) continue;
    // A rank's part in a save is its writing too.
    const bool is_save = std::ranges::any_of(all, [](const RankAnnouncement& one) {
      return one.announcement->signature.operation == Operation::kSaveState;
    });
    Fail(all[rank].refusal->code, "Rank ", name(rank),
         is_save ? " failed: " : " refused the call: ", all[rank].refusal->message.data());
  }
  const Announcement& first = *all.front().announcement;
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank].announcement->signature == first.signature) continue;
    throw DisagreementError(
        ErrorCode::kInvalidArgument,
        DescribeDisagreement(name(0), first, name(rank), *all[rank].announcement));
  }
}

}  // namespace paddle_lite::distributed
