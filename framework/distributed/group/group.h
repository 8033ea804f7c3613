// What a ProcessGroup is.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "framework/distributed/group/allocations_by_id.h"
#include "framework/distributed/group/call_lock.h"
#include "framework/distributed/group/call_sequence.h"
#include "framework/distributed/group/device_transport_chooser.h"
#include "framework/distributed/group/message_channel.h"
#include "framework/distributed/group/message_state.h"
#include "framework/distributed/group/peer_buffers.h"
#include "framework/distributed/group/transport.h"
#include "framework/distributed/local/local_ranks.h"

namespace paddle_lite::distributed {

struct FusedWorkspace;

// Who the ranks are, and the parts that each keep one piece of the state between calls. What
// changes is used under LockGroup, unless its class says otherwise.
class Group {
 public:
  // Makes the group of some of the ranks, in their order. The options are resolved.
  using SubgroupMaker =
      std::function<std::shared_ptr<Group>(const std::vector<int>& ranks, const GroupOptions&)>;

  // What a host backend provides.
  struct Setup {
    int rank;
    int size;
    GroupOptions options;  // Resolved.
    std::shared_ptr<LocalRanks> local;
    CollectiveBackend host_backend;
    std::unique_ptr<HostTransport> host_transport;
    std::shared_ptr<MessageChannel> channel;
    SubgroupMaker make_subgroup;
    // Whether a thread of the library's may use a subgroup of all the ranks beside this group.
    bool allows_background_calls = true;
  };

  explicit Group(Setup setup);

  // Counts this process's groups, for messages.
  int number() const { return number_; }
  int rank() const { return setup_.rank; }
  int size() const { return setup_.size; }
  const GroupOptions& options() const { return setup_.options; }

  const std::shared_ptr<LocalRanks>& local() const { return setup_.local; }
  const GroupHealth& health() const { return setup_.local->health(); }
  bool on_one_machine() const { return setup_.local->size() == size(); }
  // The number by which messages know a rank.
  int NameOf(int rank) const { return on_one_machine() ? setup_.local->name(rank) : rank; }
  bool allows_background_calls() const { return setup_.allows_background_calls; }

  // What serves tensors on `place`. Throws if nothing can. Thread-safe.
  CollectiveBackend BackendFor(Place place) const;
  HostTransport& host_transport() { return *setup_.host_transport; }
  DeviceTransportChooser& device() { return device_; }
  MessageChannel& channel() const { return *setup_.channel; }
  MessageState& messages() { return messages_; }

  // Only `ranks` call it.
  std::shared_ptr<Group> MakeSubgroup(const std::vector<int>& ranks, const GroupOptions& options) {
    return setup_.make_subgroup(ranks, options);
  }

  CallLock& call_lock() { return call_lock_; }
  CallSequence& device_calls() { return device_calls_; }
  CompletedRendezvous& rendezvous() { return rendezvous_; }
  AllocationsById& allocations_by_id() { return allocations_by_id_; }

  // Null until a fused matmul on that kind of place has made one.
  const std::shared_ptr<FusedWorkspace>& fused_workspace(Place place) const {
    return fused_workspaces_[is_gpu_place(place) ? 1 : 0];
  }
  void set_fused_workspace(Place place, std::shared_ptr<FusedWorkspace> workspace) {
    fused_workspaces_[is_gpu_place(place) ? 1 : 0] = std::move(workspace);
  }

  // What SaveState keeps from one call to the next. Null before the first.
  std::shared_ptr<void>& saver() { return saver_; }

 private:
  // The later ones use the earlier ones as they end.
  const int number_;
  const Setup setup_;
  CallLock call_lock_;
  DeviceTransportChooser device_;
  MessageState messages_;
  CallSequence device_calls_;
  CompletedRendezvous rendezvous_;
  AllocationsById allocations_by_id_;
  std::array<std::shared_ptr<FusedWorkspace>, 2> fused_workspaces_;
  std::shared_ptr<void> saver_;
};

// Checks the options and applies --collective_backend, which makes them resolved.
GroupOptions ResolveOptions(GroupOptions options);

}  // namespace paddle_lite::distributed

namespace paddle_lite {

struct GroupAccess {
  static distributed::Group& Of(const ProcessGroup& group) { return *group.group_; }
  static ProcessGroup Make(std::shared_ptr<distributed::Group> group) {
    return ProcessGroup(std::move(group));
  }
};

}  // namespace paddle_lite
