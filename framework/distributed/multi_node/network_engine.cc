// The ways to get an engine.
#include "framework/distributed/multi_node/network_engine.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/group/background_work.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace distributed {
namespace {

constinit std::atomic<MakeWorldEngine> make_world_engine{nullptr};

}  // namespace

NetworkEngine MakeEngine(GroupCallbacks callbacks) {
  if (callbacks.rank < 0 || callbacks.rank >= callbacks.size) {
    Fail(ErrorCode::kInvalidArgument, "GroupCallbacks has rank ", callbacks.rank, " and size ",
         callbacks.size, ". The rank must be from 0 up to the size.");
  }
  if (!callbacks.all_gather) {
    Fail(ErrorCode::kInvalidArgument, "GroupCallbacks has no all_gather, which is required.");
  }
  if ((callbacks.send == nullptr) != (callbacks.recv == nullptr)) {
    Fail(ErrorCode::kInvalidArgument, "GroupCallbacks has only one of send and recv. Give both.");
  }
  NetworkEngine engine;
  if (callbacks.subgroup) {
    engine.subgroup = [subgroup = std::exchange(callbacks.subgroup, nullptr), own = callbacks.rank](
                          const std::vector<int>& ranks, std::chrono::milliseconds /*timeout*/,
                          FunctionRef<void()> /*watch*/) {
      NetworkEngine part = MakeEngine(subgroup(ranks));
      if (std::cmp_not_equal(part.calls.size, ranks.size()) || ranks[part.calls.rank] != own) {
        Fail(ErrorCode::kInvalidArgument, "GroupCallbacks::subgroup made rank ", own, " rank ",
             part.calls.rank, " of ", part.calls.size, ". It must keep the ", ranks.size(),
             " ranks that it is given, in their order.");
      }
      return part;
    };
  }
  engine.calls = std::move(callbacks);
  return engine;
}

std::string IdentifyMachine() {
  const std::string boot = ReadText("/proc/sys/kernel/random/boot_id");
  utsname names{};
  uname(&names);
  std::string identity = StrCat(Trim(boot), " ", geteuid());
  for (const char* path : {"/proc/self/ns/net", "/proc/self/ns/pid"}) {
    struct stat space {};
    identity += StrCat(" ", stat(path, &space) == 0 ? space.st_ino : 0);
  }
  return StrCat(identity, " ", std::string(names.nodename));
}

ProcessGroup MakeProcessGroup(const std::function<NetworkEngine(std::chrono::milliseconds)>& make,
                              const GroupOptions& options) {
  const GroupOptions resolved = ResolveOptions(options);
  return GroupAccess::Make(MakeMultiNodeGroup(make(resolved.timeout), resolved));
}

void RegisterMpi(MakeWorldEngine make) { make_world_engine = make; }

bool HasMpi() { return make_world_engine != nullptr; }

void CheckMpiWorld(int rank, int size) {
  const LaunchInfo launch = ReadLaunch();
  if (launch.launcher.empty()) return;
  const int least = launch.size.value_or(std::max(launch.rank + 1, launch.local_size.value_or(1)));
  if (launch.size ? size == least : size >= least) return;
  Fail(ErrorCode::kUnavailable, "The variables of ", launch.launcher, " give this job ",
       launch.size ? "" : "at least ", least, " ranks, but MPI makes this process rank ", rank,
       " of ", size,
       ". Start it with the launcher of the MPI that it is linked with, or with srun and --mpi, or "
       "use ProcessGroup::FromCallbacks.");
}

void AnnounceMpiFinalize(bool exiting) {
  BackgroundWork::WaitForAll();
  GroupHealth::StopCalling(/*only_on_mpi=*/!exiting);
}

std::shared_ptr<Group> MakeMpiWorld(const GroupOptions& options) {
  if (!HasMpi()) {
    const LaunchInfo launch = ReadLaunch();
    std::string cause = "This job spans machines";
    if (!launch.size) cause = StrCat("Under ", launch.launcher, " only MPI learns the job's size");
    if (options.backend == CollectiveBackend::kMpi) cause = "The mpi backend was chosen";
    Fail(ErrorCode::kUnavailable, cause,
         ", but the program has no MPI. Link the CMake target paddle_lite::mpi, or make the group "
         "with ProcessGroup::FromCallbacks.",
         launch.size ? "" : " On one machine, RANK, WORLD_SIZE and MASTER_PORT will do instead.");
  }
  NetworkEngine engine = make_world_engine.load()(options.timeout);
  CheckMpiWorld(engine.calls.rank, engine.calls.size);
  return MakeMultiNodeGroup(std::move(engine), options);
}

}  // namespace distributed

ProcessGroup ProcessGroup::FromCallbacks(GroupCallbacks callbacks, const GroupOptions& options) {
  return distributed::MakeProcessGroup(
      [&](std::chrono::milliseconds) { return distributed::MakeEngine(std::move(callbacks)); },
      options);
}

}  // namespace paddle_lite
