#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "memory/internal.h"
#include "platform/internal.h"
#include "tools/commands/command.h"

namespace paddle_lite::tools {
namespace {

// How much of `limit` the system would lock for this process.
std::size_t LockableBytes(const std::string& backend, std::size_t limit) {
  if (backend == "pageable") return 0;
  if (backend == "cuda") return CUDADeviceCount() > 0 ? limit : 0;
  // Whether `ulimit -l` binds depends on capabilities and namespaces, so this asks the kernel. It
  // counts pages that are locked on first touch, and these are never touched.
  if (std::byte* start = ReservePages(limit)) {
    const bool locked = mlock2(start, limit, MLOCK_ONFAULT) == 0;
    ReleasePages({start, limit});
    if (locked) return limit;
  }
  rlimit most{};
  getrlimit(RLIMIT_MEMLOCK, &most);
  return std::min<std::size_t>(limit, most.rlim_cur);
}

std::string DescribePinning(const std::string& backend, std::size_t lockable, std::size_t limit) {
  const std::string part = lockable == limit ? "all"
                           : lockable == 0   ? "none"
                                             : "only " + FormatBytes(lockable);
  return StrCat(backend, ", which can lock ", part, " of the ", FormatBytes(limit), " limit",
                backend == "mlock" && lockable < limit ? ": " + memory::DescribeLockLimit() : "");
}

void Run() {
  const MachineResources& machine = ThisMachine();
  const std::string backend = memory::PinnedBackendName();
  const std::size_t pinned_limit = memory::LimitFromFlags(CUDAPinnedPlace(), machine).bytes;
  const std::size_t lockable = LockableBytes(backend, pinned_limit);
  nlohmann::ordered_json report = {
      {"usable_memory", machine.usable_memory()},
      {"cores", machine.cores},
      {"local_ranks", machine.local_ranks},
      {"threads", ThreadCount()},
      {"simd", SimdLevel()},
      {"pinned_backend", backend},
      {"pinned_lockable", lockable},
      {"cuda_devices", CUDADeviceCount()},
  };
  std::string text =
      StrCat("Memory   ", DescribeUsableMemory(machine), "\nThreads  ", ThreadCount(),
             " (cores: ", machine.cores, ", ranks on this machine: ", machine.local_ranks,
             ")\nSIMD     ", SimdLevel(), "\nPinning  ",
             DescribePinning(backend, lockable, pinned_limit), "\nGPUs     ", CUDADeviceCount());
  if (CUDADeviceCount() == 0) {
    if (backend == "cuda")
      Log(LogLevel::kWarning,
          "With the cuda backend and no GPU, every pinned allocation will fail.");
    report["why_no_devices"] = cuda::WhyNoDevices();
    text += StrCat(" (", cuda::WhyNoDevices(), ")");
  }
  if (!WantsJson()) std::printf("%s\n\n%-8s %-10s %s\n", text.c_str(), "Place", "Limit", "From");

  for (const Place place : AllPlaces()) {
    const memory::Limit limit = memory::LimitFromFlags(place, machine);
    nlohmann::ordered_json& entry = report["places"].emplace_back(nlohmann::ordered_json{
        {"place", ToString(place)}, {"limit", limit.bytes}, {"limit_origin", limit.origin}});
    std::string device;
    if (is_gpu_place(place)) {
      const cuda::DeviceInfo info = cuda::GetDeviceInfo(place.device());
      entry["name"] = info.name;
      entry["total_memory"] = info.total_memory;
      device = StrCat(" (", info.name, ", ", FormatBytes(info.total_memory), ")");
    }
    if (WantsJson()) continue;
    std::printf("%-8s %-10s %s%s\n", ToString(place).c_str(), FormatBytes(limit.bytes).c_str(),
                limit.origin.c_str(), device.c_str());
  }
  if (WantsJson()) PrintJson(report);
}

}  // namespace
}  // namespace paddle_lite::tools

int main(int argc, char** argv) {
  return paddle_lite::tools::RunCommand(
      argc, argv,
      {"pl_info", "Shows the places, their limits and where each limit comes from.",
       "pl_info --cuda_pinned_memory_limit_mb=512", __FILE__},
      [] { paddle_lite::tools::Run(); });
}
