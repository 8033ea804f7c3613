#include "memory/pool/limit.h"

#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

Limit Megabytes(Flag flag) {
  return {static_cast<std::size_t>(FlagValue(flag)) * kMiB, DescribeFlag(flag)};
}

Limit Share(Flag flag, const MachineResources& machine, int ranks) {
  const double share = FlagValue(flag) * static_cast<double>(machine.usable_memory());
  return {static_cast<std::size_t>(share) / ranks,
          StrCat(DescribeFlag(flag), " of ", DescribeUsableMemory(machine),
                 ranks > 1 ? StrCat(", split among ", ranks, " ranks") : "")};
}

}  // namespace

Limit LimitFromFlags(Place place, const MachineResources& machine) {
  if (is_cpu_place(place)) return Share(Flag::kCpuFraction, machine, 1);
  if (is_cuda_pinned_place(place)) {
    const Limit share = Share(Flag::kPinnedFraction, machine, machine.local_ranks);
    return FlagValue(Flag::kPinnedLimitMb) > 0 ? Megabytes(Flag::kPinnedLimitMb) : share;
  }
  const std::size_t total = cuda::GetDeviceInfo(place.device()).total_memory;
  if (FlagValue(Flag::kGpuLimitMb) > 0) return Megabytes(Flag::kGpuLimitMb);
  return {total, "the device's memory"};
}

}  // namespace paddle_lite::memory
