// What the launcher of a job says of this process. Groups, limits and recordings all ask here.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace paddle_lite {

// The defaults describe a process that runs alone.
struct LaunchInfo {
  std::string launcher;  // For messages. Empty if no launcher gave this process a rank.
  int rank = 0;
  std::optional<int> size = 1;    // Some launchers tell it only to MPI.
  std::optional<int> local_size;  // The job's ranks on this machine, if the variables say.
  bool spans_machines = false;    // As far as the variables say.
  int restarts = 0;
  std::string job;  // The same on a machine's ranks, and different in any other job there.
  // If not empty, the variables are malformed, or show other ranks but not how to join them. No
  // group may then be made from them, and the other members are as far as they could be read.
  std::string problem;
};

// Reads the environment as it is now.
LaunchInfo ReadLaunch();

// The count of ranks that share this machine's memory and cores. Unlike LaunchInfo::local_size it
// may come from an outer launcher. It warns of a malformed count.
int CountLocalRanks();

// The process that started this machine's ranks, or else this one's parent.
pid_t LauncherProcess();

}  // namespace paddle_lite
