// What a ProcessGroup is.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "framework/distributed/group/peer_buffers.h"
#include "framework/distributed/group/transport.h"
#include "framework/distributed/local/local_ranks.h"
#include "framework/tensor/storage/storage.h"

namespace paddle_lite::distributed {

struct FusedWorkspace;
struct LastQueued;

inline constinit std::atomic<int> groups_made{0};

struct Group {
  const int number = ++groups_made;  // For messages.
  int rank = 0;
  int size = 1;
  GroupOptions options;  // The flag has been applied to its backend.
  std::shared_ptr<LocalRanks> local;
  std::unique_ptr<HostTransport> host;
  CollectiveBackend host_backend = CollectiveBackend::kSymmetric;
  // Set if the group has ranks that the mesh does not reach, or must not use it for tensors.
  // It makes the subgroup of some of its ranks.
  std::function<std::shared_ptr<Group>(const std::vector<int>&, const GroupOptions&)> make_subgroup;

  // LockGroup takes it for each collective call. It is recursive, since calls are built from
  // others.
  std::recursive_mutex mutex;
  std::atomic<std::thread::id> caller;  // The thread that is in a collective, if one is.
  bool all_ranks_throw = false;  // Of the exception on its way out. See Note [Failing together].
  // Made by the first collective on a device, which is then this rank's device.
  std::unique_ptr<DeviceTransport> device;
  std::optional<Place> device_place;
  std::atomic<bool> fell_back_to_nccl = false;  // The ranks' devices cannot share memory.
  // See Note [Stream order]. Null before the first collective on a device.
  std::shared_ptr<LastQueued> last_queued;
  std::uint64_t next_call_id = 0;
  std::uint64_t rendezvous_count = 0;
  RendezvousList rendezvous;
  std::map<std::vector<int>, int> subgroup_counts;
  std::map<std::uint64_t, std::shared_ptr<Storage>> persistent;
  std::array<std::shared_ptr<FusedWorkspace>, 2> fused_workspaces;  // The CPU's and the device's.

  bool on_one_machine() const { return local->size() == size; }
};

// Checks the options and applies --collective_backend.
GroupOptions ResolveOptions(GroupOptions options);

// A group whose ranks are all on this machine and meet by `key`. `options` are resolved.
std::shared_ptr<Group> MakeLocalGroup(const std::string& key, int rank, int size,
                                      const GroupOptions& options);

// The same for some of the ranks of `parent`, by their indices there. Messages go on using the
// parent's names for them, and one that is gone is noticed.
std::shared_ptr<Group> MakeLocalSubgroup(const std::string& key, const LocalRanks& parent,
                                         const std::vector<int>& members,
                                         const GroupOptions& options);

// A step within RunCollective: this rank's own work before an agreement. If `prepare` throws, the
// other ranks learn of that in place of their next announcement, and the error goes on to the
// caller.
void PrepareOrRefuse(Group& group, FunctionRef<void()> prepare);

// Returns if every rank announces the same, and otherwise throws on all.
void Agree(Group& group, const Announcement& announcement);

// Shared memory among the mesh's ranks. Ranks and roots are the mesh's. Collective.
std::unique_ptr<HostTransport> MakeSharedMemoryTransport(std::shared_ptr<LocalRanks> local);

// Collective, after the ranks have agreed on a call. If a rank fails, all throw.
// ConnectDevice gives the group its device transport, unless it has one, and so settles what
// ProcessGroup::backend says of `place`.
void ConnectDevice(const ProcessGroup& group, Place place);
std::unique_ptr<DeviceTransport> MakeIpcTransport(Group& group, Place place);
std::unique_ptr<DeviceTransport> MakeNcclTransport(Group& group, Place place);

bool HasNccl();
bool HasMpi();
// The launcher's world through MPI, or an error that says what to link. `options` are resolved.
std::shared_ptr<Group> MakeMpiWorld(const GroupOptions& options);

}  // namespace paddle_lite::distributed

namespace paddle_lite {

struct GroupAccess {
  static distributed::Group& Of(const ProcessGroup& group) { return *group.group_; }
  static ProcessGroup Make(std::shared_ptr<distributed::Group> group) {
    return ProcessGroup(std::move(group));
  }
};

}  // namespace paddle_lite
