#include "framework/distributed/group/device_transport_chooser.h"

#include <algorithm>

#include "framework/distributed/group/backends.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// Collective, after the set-up of IPC has failed on every rank, with `error` on this one.
bool AllPreferNccl(Group& group, const Error& error) {
  const bool unsupported =
      error.code() == ErrorCode::kUnavailable || error.code() == ErrorCode::kUnimplemented;
  const bool prefers = unsupported && group.options().backend != CollectiveBackend::kSymmetric;
  const auto votes = group.local()->Exchange(prefers && HasNccl() ? "nccl" : "");
  return std::ranges::none_of(votes, [](const auto& vote) { return vote.bytes.empty(); });
}

// Null if the devices cannot share memory and NCCL is to serve them.
std::unique_ptr<DeviceTransport> TryIpc(Group& group, Place place) {
  try {
    return MakeIpcTransport(group, place);
  } catch (const Error& error) {
    if (!AllPreferNccl(group, error)) throw;
    Log(LogLevel::kDebug, StrCat("NCCL serves ", place, ", since CUDA IPC cannot: ", error.what()));
    return nullptr;
  }
}

}  // namespace

CollectiveBackend DeviceTransportChooser::Choose(const Group& group, Place place) const {
  using enum CollectiveBackend;
  if (fell_back_to_nccl_) return kNccl;
  switch (group.options().backend) {
    case kSymmetric:
      if (group.on_one_machine()) return kSymmetric;
      Fail(ErrorCode::kUnavailable,
           "The symmetric backend works on one machine, and this group spans several.");
    case kAuto:
    case kMpi:
    case kCallbacks:  // The last two serve only host tensors.
      if (group.on_one_machine()) return kSymmetric;
      break;
    case kNccl:
      break;
  }
  if (!HasNccl()) {
    Fail(ErrorCode::kUnavailable, "This group needs NCCL for ", place,
         " tensors, and it is not available. Install libnccl.so.2 where the loader finds it.");
  }
  return kNccl;
}

void DeviceTransportChooser::Connect(Group& group, Place place) {
  if (transport_ != nullptr) return;
  if (Choose(group, place) == CollectiveBackend::kSymmetric) {
    transport_ = TryIpc(group, place);
    fell_back_to_nccl_ = transport_ == nullptr;
  }
  if (transport_ == nullptr) transport_ = MakeNcclTransport(group, place);
  place_ = place;
}

}  // namespace paddle_lite::distributed
