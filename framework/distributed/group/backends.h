// The way into each backend's folder.
//
// A library that moves host tensors between machines, as MPI does, only fills a NetworkEngine; see
// multi_node/mpi_group.cc. Another way to move them implements HostTransport and MessageChannel,
// and has a function that makes a Group around it. ProcessGroup::FromEnvironment calls either. A
// backend for device tensors implements DeviceTransport, and DeviceTransportChooser picks among
// those. Each needs a value of CollectiveBackend, with a row in option_names.h and a choice of
// --collective_backend.
//
// All that make something are collective, and take resolved options.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framework/distributed/group/group.h"

namespace paddle_lite::distributed {

// shm/: host tensors on one machine. The transport's ranks and roots are those of `local`.
std::unique_ptr<HostTransport> MakeSharedMemoryTransport(std::shared_ptr<LocalRanks> local);
std::shared_ptr<MessageChannel> MakeSharedMemoryChannel(std::shared_ptr<LocalRanks> local);
// A group of ranks that have met.
std::shared_ptr<Group> MakeGroupOver(const std::shared_ptr<LocalRanks>& local,
                                     const GroupOptions& options);
// A group whose ranks are all on this machine and meet by `key`.
std::shared_ptr<Group> MakeLocalGroup(const std::string& key, int rank, int size,
                                      const GroupOptions& options);
// The same for some of the ranks of `parent`, by their indices there. Messages go on using the
// parent's names for them, and one that is gone is noticed.
std::shared_ptr<Group> MakeLocalSubgroup(const std::string& key, const LocalRanks& parent,
                                         const std::vector<int>& members,
                                         const GroupOptions& options);

// multi_node/: host tensors between machines. network_engine.h has the way in for callbacks.
bool HasMpi();
// The launcher's world through MPI, or an error that says what to link.
std::shared_ptr<Group> MakeMpiWorld(const GroupOptions& options);
// The group of two of the parent's ranks, in this order, for Note [Messages]. Only they call it,
// and the parent outlives it.
std::shared_ptr<Group> MakePairGroup(const Group& parent, int from, int to);

// cuda_ipc/: device tensors on one machine. If a rank fails, all throw.
std::unique_ptr<DeviceTransport> MakeIpcTransport(Group& group, Place place);

// nccl/: device tensors anywhere. If a rank fails, all throw.
bool HasNccl();
std::unique_ptr<DeviceTransport> MakeNcclTransport(Group& group, Place place);

}  // namespace paddle_lite::distributed
