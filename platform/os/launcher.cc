#include "platform/os/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "platform/base/log.h"
#include "platform/base/text.h"
#include "platform/os/read_text.h"

namespace paddle_lite {
namespace {

constexpr int kMostRanks = 1 << 20;
constexpr const char* kSlurmTasksPerNode = "SLURM_STEP_TASKS_PER_NODE";

// The names of a launcher's variables. Null stands for one that it does not have.
struct Launcher {
  const char* name;
  const char* marker = nullptr;  // It must be set beside `rank`, which others set too.
  const char* rank;
  const char* size = nullptr;
  const char* local_rank = nullptr;
  std::array<const char*, 2> local_size = {};
  const char* machines = nullptr;
  // What tells two jobs apart. One of `job` is needed, and if the launcher has none, its process
  // stands for the job.
  std::array<const char*, 2> job = {};
  std::array<const char*, 2> job_details = {};
  const char* job_is_process_if =
      nullptr;  // If this is set, the process stands for the job anyway.
};

// Launchers run inside each other, and the first here whose variables are set counts. So each comes
// before those that may start it: torchrun runs under srun, and so do MPI's daemons.
constexpr std::array kLaunchers = {
    // Also pl_launch, DeepSpeed, and scripts for torch.distributed's env:// method.
    Launcher{.name = "torchrun",
             .rank = "RANK",
             .size = "WORLD_SIZE",
             .local_rank = "LOCAL_RANK",
             .local_size = {"LOCAL_WORLD_SIZE", "LOCAL_SIZE"},
             .job = {"MASTER_PORT", "TORCHELASTIC_RUN_ID"},
             .job_details = {"MASTER_ADDR", "TORCHELASTIC_RESTART_COUNT"},
             // DeepSpeed sets it, and gives every job the same port by default.
             .job_is_process_if = "CROSS_RANK"},
    // Clusters set PADDLE_TRAINER_ID for a whole machine, so it is not the rank.
    Launcher{.name = "paddle.distributed.launch",
             .rank = "PADDLE_GLOBAL_RANK",
             .size = "PADDLE_GLOBAL_SIZE",
             .local_rank = "PADDLE_LOCAL_RANK",
             .local_size = {"PADDLE_LOCAL_SIZE"}},
    Launcher{.name = "horovodrun",
             .rank = "HOROVOD_RANK",
             .size = "HOROVOD_SIZE",
             .local_rank = "HOROVOD_LOCAL_RANK",
             .local_size = {"HOROVOD_LOCAL_SIZE"},
             .job = {"HOROVOD_GLOO_RENDEZVOUS_PORT"},
             .job_details = {"HOROVOD_GLOO_RENDEZVOUS_ADDR"}},
    Launcher{.name = "Open MPI's mpirun",
             .rank = "OMPI_COMM_WORLD_RANK",
             .size = "OMPI_COMM_WORLD_SIZE",
             .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
             .local_size = {"OMPI_COMM_WORLD_LOCAL_SIZE"},
             .job = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
    Launcher{.name = "MVAPICH's mpirun",
             .rank = "MV2_COMM_WORLD_RANK",
             .size = "MV2_COMM_WORLD_SIZE",
             .local_rank = "MV2_COMM_WORLD_LOCAL_RANK",
             .local_size = {"MV2_COMM_WORLD_LOCAL_SIZE"}},
    // MPICH's and Intel MPI's.
    Launcher{.name = "Hydra's mpiexec",
             .marker = "MPI_LOCALNRANKS",
             .rank = "PMI_RANK",
             .size = "PMI_SIZE",
             .local_rank = "MPI_LOCALRANKID",
             .local_size = {"MPI_LOCALNRANKS"}},
    Launcher{.name = "Hydra's mpiexec -pmi-port",
             .marker = "MPI_LOCALNRANKS",
             .rank = "PMI_ID",
             .local_size = {"MPI_LOCALNRANKS"}},
    Launcher{.name = "jsrun",
             .rank = "JSM_NAMESPACE_RANK",
             .size = "JSM_NAMESPACE_SIZE",
             .local_rank = "JSM_NAMESPACE_LOCAL_RANK",
             .local_size = {"JSM_NAMESPACE_LOCAL_SIZE"}},
    Launcher{.name = "flux run",
             .rank = "FLUX_TASK_RANK",
             .size = "FLUX_JOB_SIZE",
             .local_rank = "FLUX_TASK_LOCAL_ID",
             .machines = "FLUX_JOB_NNODES"},
    // A batch script has SLURM_PROCID too, but no step.
    Launcher{.name = "srun",
             .marker = "SLURM_STEP_NUM_TASKS",
             .rank = "SLURM_PROCID",
             .size = "SLURM_STEP_NUM_TASKS",
             .local_size = {kSlurmTasksPerNode},
             .job = {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
    Launcher{.name = "a PMI launcher",
             .rank = "PMI_RANK",
             .size = "PMI_SIZE",
             .local_rank = "PMI_LOCAL_RANK",
             .local_size = {"PMI_LOCAL_SIZE"}},
    Launcher{.name = "PALS's mpiexec",
             .rank = "PALS_RANKID",
             .local_rank = "PALS_LOCAL_RANKID",
             .local_size = {"PALS_LOCAL_SIZE"}},
    Launcher{.name = "a PMIx launcher", .rank = "PMIX_RANK"},
};
constexpr const Launcher& kTorchrun = kLaunchers.front();

std::string_view Variable(const char* name) {
  const char* value = name == nullptr ? nullptr : std::getenv(name);
  return value == nullptr ? "" : Trim(value);
}

bool IsSet(const char* name) { return !Variable(name).empty(); }

// Slurm lists the tasks of each node as in "2(x3),1".
std::optional<int> SlurmTasksOnThisNode() {
  int node = ParseNumber<int>(Variable("SLURM_NODEID")).value_or(0);
  for (const std::string_view entry : Split(Variable(kSlurmTasksPerNode), ',')) {
    const std::size_t repeat = entry.find("(x");
    const bool repeated = repeat != std::string_view::npos && entry.ends_with(')');
    const int nodes =
        repeated ? ParseNumber<int>(entry.substr(repeat + 2, entry.size() - repeat - 3)).value_or(1)
                 : 1;
    if (node < nodes) return ParseNumber<int>(entry.substr(0, repeat));
    node -= std::max(nodes, 0);
  }
  return std::nullopt;
}

std::optional<int> Number(const char* name) {
  if (name == kSlurmTasksPerNode) return SlurmTasksOnThisNode();
  return ParseNumber<int>(Variable(name));
}

// The same, but a number that is missing or out of range becomes the launch's problem.
std::optional<int> RequireNumber(const char* name, int least, int most, LaunchInfo& launch) {
  const std::optional<int> number = Number(name);
  if (number && *number >= least && *number <= most) return number;
  if (launch.problem.empty()) {
    launch.problem = StrCat("The launcher's variable ", name, " must be a number from ", least,
                            " to ", most, ", not ", Quote(Variable(name)), ".");
  }
  return std::nullopt;
}

bool GaveARank(const Launcher& launcher) {
  return IsSet(launcher.rank) && (launcher.marker == nullptr || IsSet(launcher.marker));
}

const Launcher* InnermostLauncher() {
  const auto* found = std::ranges::find_if(kLaunchers, GaveARank);
  if (found == kLaunchers.end()) return nullptr;
  // Open MPI gives a process that no launcher started a PMIx rank of its own.
  const bool singleton = found == &kLaunchers.back() && Variable("OMPI_MCA_ess") == "singleton";
  return singleton ? nullptr : found;
}

// The variable that counts this machine's ranks, or null. A script that copies a launcher's rank
// and size into other variables leaves that count to the launcher.
const char* LocalSizeVariable(const Launcher& innermost) {
  for (const Launcher& launcher : kLaunchers) {
    const bool same_job =
        Variable(launcher.rank) == Variable(innermost.rank) &&
        (launcher.size == nullptr || Variable(launcher.size) == Variable(innermost.size));
    const auto* name = std::ranges::find_if(launcher.local_size, IsSet);
    if (same_job && name != launcher.local_size.end()) return *name;
  }
  return nullptr;
}

// Whether variables that do not count this machine's ranks still show that it has them all.
bool IsOnOneMachine(const Launcher& launcher) {
  if (&launcher != &kTorchrun) return Number(launcher.machines) == 1;
  const std::string_view master = Variable("MASTER_ADDR");
  return master == "localhost" || master == "::1" || master.starts_with("127.");
}

// "WORLD_SIZE=2", or empty if the launcher's variables show no other rank.
std::string SignOfOtherRanks(const Launcher& launcher) {
  if (launcher.marker != nullptr && !IsSet(launcher.marker)) return "";
  for (const char* count : {launcher.size, launcher.local_size[0], launcher.local_size[1]}) {
    if (Number(count) > 1) return StrCat(count, "=", Escape(Variable(count)));
  }
  for (const char* index : {launcher.rank, launcher.local_rank}) {
    if (Number(index) > 0) return StrCat(index, "=", Variable(index));
  }
  return "";
}

// Why a process that `innermost`, or no launcher, calls the only rank is not alone.
std::string WhyNotAlone(const Launcher* innermost) {
  // A launcher may start one rank as a task of a larger job. But RANK and WORLD_SIZE that were set
  // by hand or for a whole container may just as well lie outside that job's launcher.
  const bool by_hand = innermost == &kTorchrun && !IsSet("TORCHELASTIC_RUN_ID") &&
                       !IsSet("LOCAL_WORLD_SIZE") && !IsSet("LOCAL_SIZE");
  for (const Launcher& launcher : kLaunchers) {
    // Those before it are still of note, since its one task may start ranks of its own.
    if (&launcher == innermost && !by_hand) break;
    const std::string sign = SignOfOtherRanks(launcher);
    if (sign.empty()) continue;
    if (by_hand) {
      return StrCat("WORLD_SIZE=1 says that this process is alone, but ", sign,
                    " shows other ranks. To join them, unset RANK and WORLD_SIZE. To run alone, "
                    "set LOCAL_WORLD_SIZE=1 too.");
    }
    return StrCat(sign, " shows that this job has other ranks, but ", launcher.rank,
                  " is not set. Set it for each rank, or start the ranks with pl_launch. To run "
                  "alone, set RANK=0, WORLD_SIZE=1 and LOCAL_WORLD_SIZE=1.");
  }
  return "";
}

std::string ReadProcessFile(pid_t process, std::string_view name) {
  return ReadText(StrCat("/proc/", process, "/", name));
}

// Fields of /proc/PID/stat, counted from the one after the command's name.
enum class StatField { kParent = 1, kStartTime = 19 };

std::string ReadStat(pid_t process, StatField field) {
  const std::string stat = ReadProcessFile(process, "stat");
  const std::vector<std::string_view> fields =
      Split(Trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
  const auto index = static_cast<std::size_t>(field);
  return index < fields.size() ? std::string(fields[index]) : "";
}

// Whether `process` started with this rank's variables, as a script that wraps the rank does.
bool IsPartOfThisRank(pid_t process, const Launcher& launcher) {
  const std::string environment = '\0' + ReadProcessFile(process, "environ");
  const auto matches = [&](const char* name) {
    const std::string entry = '\0' + StrCat(name, "=", Variable(name)) + '\0';
    return environment.find(entry) != std::string::npos;
  };
  return std::ranges::all_of(std::array{launcher.rank, launcher.size, launcher.local_rank,
                                        launcher.local_size[0], launcher.local_size[1]},
                             [&](const char* name) { return !IsSet(name) || matches(name); });
}

void NameJob(const Launcher& launcher, LaunchInfo& launch) {
  launch.job = launcher.name;
  if (launcher.job[0] == nullptr || IsSet(launcher.job_is_process_if)) {
    const pid_t process = LauncherProcess();
    launch.job += StrCat(" ", process, " ", ReadStat(process, StatField::kStartTime));
    return;
  }
  for (const char* name : launcher.job) launch.job += StrCat(" ", Variable(name));
  for (const char* name : launcher.job_details) launch.job += StrCat(" ", Variable(name));
  if (launch.size > 1 && launch.problem.empty() && std::ranges::none_of(launcher.job, IsSet)) {
    launch.problem = StrCat(launcher.rank, " is set, but nothing tells this job from another. Set ",
                            launcher.job[0], ", or start the ranks with pl_launch.");
  }
}

}  // namespace

LaunchInfo ReadLaunch() {
  LaunchInfo launch;
  launch.restarts = std::max(0, Number("TORCHELASTIC_RESTART_COUNT").value_or(0));
  const Launcher* launcher = InnermostLauncher();
  if (launcher != nullptr) {
    launch.launcher = launcher->name;
    launch.size = launcher->size == nullptr ? std::nullopt
                                            : RequireNumber(launcher->size, 1, kMostRanks, launch);
    const int most = launch.size.value_or(kMostRanks);
    launch.rank = RequireNumber(launcher->rank, 0, most - 1, launch).value_or(0);
    if (std::ranges::none_of(launcher->local_size, IsSet) && IsOnOneMachine(*launcher)) {
      launch.local_size = launch.size;
    } else if (const char* name = LocalSizeVariable(*launcher)) {
      launch.local_size = RequireNumber(name, 1, most, launch);
    }
    launch.spans_machines =
        launch.local_size ? launch.local_size < launch.size : Number(launcher->machines) > 1;
    NameJob(*launcher, launch);
  }
  if (launch.size == 1 && launch.problem.empty()) launch.problem = WhyNotAlone(launcher);
  return launch;
}

int CountLocalRanks() {
  const LaunchInfo launch = ReadLaunch();
  if (launch.size != 1 && launch.local_size) return *launch.local_size;
  for (const Launcher& launcher : kLaunchers) {
    for (const char* name : launcher.local_size) {
      if (!IsSet(name)) continue;
      if (const int ranks = Number(name).value_or(0); ranks > 0) return ranks;
      Log(LogLevel::kWarning,
          StrCat(name, "=", Quote(Variable(name)),
                 " is not a count of ranks, so it does not divide the pinned limit or the cores."));
    }
  }
  // As under mp.spawn, where the ranks may get their own numbers as arguments.
  return IsOnOneMachine(kTorchrun) ? std::max(1, Number(kTorchrun.size).value_or(1)) : 1;
}

pid_t LauncherProcess() {
  const Launcher* launcher = InnermostLauncher();
  pid_t process = getppid();
  while (launcher != nullptr && IsPartOfThisRank(process, *launcher)) {
    process = ParseNumber<pid_t>(ReadStat(process, StatField::kParent)).value_or(0);
  }
  return process;
}

}  // namespace paddle_lite
