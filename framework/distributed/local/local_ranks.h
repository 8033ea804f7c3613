#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/distributed/local/bootstrap_sockets.h"
#include "framework/distributed/local/group_health.h"
#include "framework/distributed/local/shared_segment.h"
#include "framework/distributed/local/subgroup_waits.h"

namespace paddle_lite::distributed {

// A group's ranks on this machine, once they have found each other. Every group has them, whatever
// its backends. share_memory.h and waiting.h build on it.
class LocalRanks {
 public:
  // Meets the processes of this user that give the same `key`. `names` has each one's rank in the
  // whole group, for messages, and `rank` indexes it. `watch` may throw to give up waiting.
  LocalRanks(
      const std::string& key, int rank, std::vector<int> names, std::chrono::milliseconds timeout,
      FunctionRef<void()> watch = [] {});

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(names_.size()); }
  int name(int rank) const { return names_[rank]; }
  bool Has(int name) const { return std::ranges::find(names_, name) != names_.end(); }
  std::chrono::milliseconds timeout() const { return timeout_; }
  // Random, and the same on every rank.
  const std::string& id() const { return id_; }
  // Whether there are more ranks than cores, so that spinning would hold another rank up.
  bool oversubscribed() const { return oversubscribed_; }

  // Whether rank 0 talks to the other machines for all. It is set before the group is used.
  bool first_rank_relays() const { return first_rank_relays_; }
  void set_first_rank_relays(bool relays) { first_rank_relays_ = relays; }

  GroupHealth& health() { return *health_; }
  const GroupHealth& health() const { return *health_; }
  const SubgroupWaits& subgroup_waits() const { return *subgroup_waits_; }

  // These two are collective, and go through the sockets, so they are for set-up.
  // Gives every rank's `bytes`, at most 4 KiB, and `file`, in rank order.
  std::vector<SocketMessage> Exchange(std::string_view bytes, int file = -1);
  // Runs `step`, and then throws on every rank if it threw on any.
  void FailTogether(FunctionRef<void()> step);

 private:
  const int rank_;
  const std::vector<int> names_;
  const std::chrono::milliseconds timeout_;
  std::string id_;
  bool oversubscribed_ = false;
  bool first_rank_relays_ = false;
  BootstrapSockets sockets_;
  // The constructor makes these three.
  std::optional<SharedSegment> shared_;
  std::optional<GroupHealth> health_;
  std::optional<SubgroupWaits> subgroup_waits_;
};

}  // namespace paddle_lite::distributed
