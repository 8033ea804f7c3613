#pragma once

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <string>

namespace paddle_lite {

// What this process may use of the machine.
struct MachineResources {
  std::size_t ram = 0;
  std::size_t cgroup_memory = SIZE_MAX;  // The least limit of the cgroup and its ancestors.
  int cgroup_cores = INT_MAX;            // The same for the CPU quota, rounded up.
  int cores = 1;                         // The smaller of that and the affinity mask.
  int local_ranks = 1;                   // The ranks on this machine.
  int own_cores = 1;  // This rank's share of `cores`: all of them if no other rank has them.

  std::size_t usable_memory() const { return std::min(ram, cgroup_memory); }
};

// Reads /proc and /sys below `root`, and the launchers' variables. What cannot be read is no limit.
MachineResources ReadMachine(const std::string& root);

// What the machine and the cgroup could give now without swapping, from the same files.
std::size_t ReadAvailableMemory(const std::string& root);

// ReadMachine of the real root, read once, with what NoteLocalRanks has added since.
MachineResources ThisMachine();

// Tells what a group has found: this machine has `ranks`, and this one's share of its affinity mask
// is `own_cores`. It is ignored if more ranks are known. Needs ProcessLock::kConfig.
void NoteLocalRanks(int ranks, int own_cores);

// "this container's 8 GiB" or "this machine's 64 GiB".
std::string DescribeUsableMemory(const MachineResources& machine);

std::size_t PageSize();

// What the last-level cache is taken to hold. Tests lower it, to reach the paths for large work.
std::atomic<std::size_t>& CacheBytes();
inline bool ExceedsCache(std::size_t bytes) { return bytes > CacheBytes(); }

}  // namespace paddle_lite
