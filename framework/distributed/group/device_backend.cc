// Which transport serves a group's device.
#include <algorithm>

#include "framework/distributed/group/group.h"
#include "platform/base/fail.h"
#include "platform/base/log.h"

namespace paddle_lite::distributed {
namespace {

// Collective, after the set-up of IPC has failed on every rank, with `error` on this one.
bool AllPreferNccl(Group& group, const Error& error) {
  const bool unsupported =
      error.code() == ErrorCode::kUnavailable || error.code() == ErrorCode::kUnimplemented;
  const bool prefers = unsupported && group.options.backend != CollectiveBackend::kSymmetric;
  const auto votes = group.local->Exchange(prefers && HasNccl() ? "nccl" : "");
  return std::ranges::none_of(votes, [](const auto& vote) { return vote.bytes.empty(); });
}

// Null if the devices cannot share memory and NCCL is to serve them.
std::unique_ptr<DeviceTransport> TryIpc(Group& group, Place place) {
  try {
    return MakeIpcTransport(group, place);
  } catch (const Error& error) {
    if (!AllPreferNccl(group, error)) throw;
    Log(LogLevel::kDebug, StrCat("NCCL serves ", place, ", since CUDA IPC cannot: ", error.what()));
    group.fell_back_to_nccl = true;
    return nullptr;
  }
}

}  // namespace

void ConnectDevice(const ProcessGroup& handle, Place place) {
  Group& group = GroupAccess::Of(handle);
  if (group.device != nullptr) return;
  if (handle.backend(place) != CollectiveBackend::kNccl) group.device = TryIpc(group, place);
  if (group.device == nullptr) group.device = MakeNcclTransport(group, place);
  group.device_place = place;
}

}  // namespace paddle_lite::distributed
