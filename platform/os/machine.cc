#include "platform/os/machine.h"

#include <sched.h>
#include <unistd.h>

#include <optional>
#include <string_view>
#include <vector>

#include "platform/base/bytes.h"
#include "platform/base/lazy.h"
#include "platform/base/text.h"
#include "platform/os/fork.h"
#include "platform/os/launcher.h"
#include "platform/os/read_text.h"

namespace paddle_lite {
namespace {

// "max", "-1" and a missing file all give nothing.
std::optional<std::size_t> ReadCount(const std::string& path) {
  return ParseNumber<std::size_t>(Trim(ReadText(path)));
}

bool ListHas(std::string_view list, std::string_view word) {
  const std::vector<std::string_view> words = Split(list, ',');
  return std::find(words.begin(), words.end(), word) != words.end();
}

// This process's path in the v1 hierarchy of `controller`, or in the v2 hierarchy for "".
std::string CgroupPath(std::string_view cgroups, std::string_view controller) {
  for (const std::string_view line : Split(cgroups, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() >= 3 && ListHas(fields[1], controller)) {
      return std::string(line.substr(fields[0].size() + fields[1].size() + 2));
    }
  }
  return "/";
}

// The folders of this process's cgroup and its visible ancestors, in v1 and v2.
std::vector<std::string> CgroupFolders(const std::string& root, std::string_view controller) {
  const std::string cgroups = ReadText(root + "/proc/self/cgroup");
  const std::string mounts = ReadText(root + "/proc/self/mountinfo");
  std::vector<std::string> folders;
  for (const std::string_view line : Split(mounts, '\n')) {
    // ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE SUPER_OPTIONS
    const std::vector<std::string_view> fields = Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (type != "cgroup2" && !(type == "cgroup" && ListHas(fields.back(), controller))) continue;
    std::string path = CgroupPath(cgroups, type == "cgroup2" ? "" : controller);
    // A container sees only its own part of the hierarchy, mounted at the top.
    if (fields[3] != "/") path = path.starts_with(fields[3]) ? path.substr(fields[3].size()) : "";
    for (;; path.erase(path.rfind('/'))) {
      folders.push_back(StrCat(root, fields[4], path));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return folders;
}

// The number after `label`, on the line that starts with it.
std::optional<std::size_t> FindField(std::string_view text, std::string_view label) {
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.starts_with(label)) continue;
    return ParseNumber<std::size_t>(Split(Trim(line.substr(label.size())), ' ')[0]);
  }
  return std::nullopt;
}

std::size_t ReadRam(const std::string& root) {
  const auto kib = FindField(ReadText(root + "/proc/meminfo"), "MemTotal:");
  return kib ? *kib * kKiB : static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * PageSize();
}

std::size_t ReadMemoryLimit(const std::string& cgroup) {
  std::size_t least = SIZE_MAX;
  // Above memory.high the kernel throttles the cgroup, and cannot reclaim pinned pages.
  for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    least = std::min(least, ReadCount(cgroup + file).value_or(SIZE_MAX));
  }
  return least;
}

// Without its page cache, which the kernel would drop.
std::size_t ReadMemoryInUse(const std::string& cgroup) {
  const std::optional<std::size_t> v1_used = ReadCount(cgroup + "/memory.usage_in_bytes");
  std::size_t used = v1_used.value_or(ReadCount(cgroup + "/memory.current").value_or(0));
  const std::string stat = ReadText(cgroup + "/memory.stat");
  for (const char* field : {"active_file ", "inactive_file "}) {
    used -= std::min(used, FindField(stat, StrCat(v1_used ? "total_" : "", field)).value_or(0));
  }
  return used;
}

std::size_t ReadCgroupMemory(const std::string& root) {
  std::size_t least = SIZE_MAX;
  for (const std::string& folder : CgroupFolders(root, "memory")) {
    least = std::min(least, ReadMemoryLimit(folder));
  }
  return least;
}

int ReadCgroupCores(const std::string& root) {
  std::size_t cores = INT_MAX;
  const auto apply = [&](std::optional<std::size_t> quota, std::optional<std::size_t> period) {
    if (quota && period && *period > 0) cores = std::min(cores, DivideUp(*quota, *period));
  };
  for (const std::string& folder : CgroupFolders(root, "cpu")) {
    apply(ReadCount(folder + "/cpu.cfs_quota_us"), ReadCount(folder + "/cpu.cfs_period_us"));
    const std::string max = ReadText(folder + "/cpu.max");
    const std::vector<std::string_view> fields = Split(Trim(max), ' ');
    apply(ParseNumber<std::size_t>(fields.front()), ParseNumber<std::size_t>(fields.back()));
  }
  return std::max(1, static_cast<int>(cores));
}

// The cores that any of the processes may run on. The process 0 is the calling thread.
int CountCores(std::initializer_list<pid_t> processes) {
  cpu_set_t all = {};
  for (const pid_t process : processes) {
    cpu_set_t mask = {};
    if (sched_getaffinity(process, sizeof(mask), &mask) == 0) CPU_OR(&all, &all, &mask);
  }
  return CPU_COUNT(&all) > 0 ? CPU_COUNT(&all) : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

// The ranks divide a quota whatever their affinity.
int WithinQuota(int own_cores, const MachineResources& machine) {
  return std::max(1, std::min(own_cores, machine.cgroup_cores / machine.local_ranks));
}

// From NoteLocalRanks, or 0.
constinit std::atomic<int> noted_ranks{0};
constinit std::atomic<int> noted_own_cores{0};

}  // namespace

MachineResources ReadMachine(const std::string& root) {
  MachineResources machine = {.ram = ReadRam(root),
                              .cgroup_memory = ReadCgroupMemory(root),
                              .cgroup_cores = ReadCgroupCores(root),
                              .local_ranks = CountLocalRanks()};
  machine.cores = std::min(CountCores({0}), machine.cgroup_cores);
  // The ranks divide the launcher's cores. If it binds them, it has done that already.
  const int share = CountCores({0, LauncherProcess()}) / machine.local_ranks;
  machine.own_cores = WithinQuota(std::min(machine.cores, share), machine);
  return machine;
}

std::size_t ReadAvailableMemory(const std::string& root) {
  const auto kib = FindField(ReadText(root + "/proc/meminfo"), "MemAvailable:");
  std::size_t available = kib ? *kib * kKiB : SIZE_MAX;
  for (const std::string& folder : CgroupFolders(root, "memory")) {
    const std::size_t limit = ReadMemoryLimit(folder);
    if (limit == SIZE_MAX) continue;
    available = std::min(available, limit - std::min(limit, ReadMemoryInUse(folder)));
  }
  return available;
}

MachineResources ThisMachine() {
  static constinit Lazy<MachineResources> first_reading;
  MachineResources machine =
      first_reading.Get([] { return new MachineResources(ReadMachine("")); });
  if (const int ranks = noted_ranks; ranks > 0) {
    machine.local_ranks = ranks;
    machine.own_cores = WithinQuota(noted_own_cores, machine);
  }
  return machine;
}

void NoteLocalRanks(int ranks, int own_cores) {
  if (ranks < std::max(2, ThisMachine().local_ranks)) return;
  noted_own_cores = own_cores;
  noted_ranks = ranks;
}

std::string DescribeUsableMemory(const MachineResources& machine) {
  return StrCat(machine.cgroup_memory < machine.ram ? "this container's " : "this machine's ",
                FormatBytes(machine.usable_memory()));
}

std::size_t PageSize() { return static_cast<std::size_t>(getpagesize()); }

std::atomic<std::size_t>& CacheBytes() {
  static constinit Lazy<std::atomic<std::size_t>> cache;
  return cache.Get([] {
    // A large server's cache is shared by many cores, or is the sum of several chiplets' caches.
    constexpr std::size_t kMostOfOneCore = 32 * kMiB;
    constexpr std::size_t kIfUnknown = 16 * kMiB;
    const long size = sysconf(_SC_LEVEL3_CACHE_SIZE);  // NOLINT(google-runtime-int)
    return new std::atomic(size > 0 ? std::min<std::size_t>(size, kMostOfOneCore) : kIfUnknown);
  });
}

}  // namespace paddle_lite
