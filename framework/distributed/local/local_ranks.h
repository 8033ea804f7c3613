#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/distributed/local/shared_segment.h"
#include "platform/error.h"
#include "platform/base/function_ref.h"

namespace paddle_lite::distributed {

// A word in shared memory that one process changes and others wait for.
struct SharedWord {
  std::atomic<std::uint32_t> value;
  std::atomic<std::uint32_t> sleepers;

  void Publish(std::uint32_t next) {
    value = next;
    if (sleepers > 0) Wake();
  }
  void Wake();
};

class Star;

// A group's ranks on this machine: how they find each other, share memory, wait for each other and
// notice that one is gone. Exchange, Together, ShareSegments and MapAll are collective. The rest is
// thread-safe.
class Mesh {
 public:
  struct Parcel {
    std::string bytes = {};  // At most 4 KiB.
    Descriptor file = Descriptor();
  };
  // A word, and the value that a rank has yet to change it from.
  struct Pending {
    SharedWord* word;
    std::uint32_t seen;
  };

  // Meets the processes of this user that give the same `key`. `names` has each one's rank in the
  // whole group, for messages, and `rank` indexes it. `watch` may throw to give up waiting.
  Mesh(
      const std::string& key, int rank, std::vector<int> names, std::chrono::milliseconds timeout,
      FunctionRef<void()> watch = [] {});
  // The others' waits for this rank then fail.
  ~Mesh();

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(names_.size()); }
  int name(int rank) const { return names_[rank]; }
  std::chrono::milliseconds timeout() const { return timeout_; }
  // Whether there are more ranks than cores, so that spinning would hold another rank up.
  bool crowded() const { return crowded_; }
  // Random, and the same on every rank.
  const std::string& id() const { return id_; }

  // Every rank's parcel, in rank order.
  std::vector<Parcel> Exchange(std::string_view bytes, int file = -1);
  // Runs `step`, and then throws on every rank if it threw on any.
  void Together(FunctionRef<void()> step);
  // A zeroed segment from each rank, mapped here, in rank order.
  std::vector<SharedSegment> ShareSegments(std::size_t bytes);
  // The same for a memory file that each rank has already.
  std::vector<SharedSegment> MapAll(int file, std::size_t bytes);

  // Returns once `pending` gives nothing for any rank. It spins briefly and then sleeps. It throws
  // if the group is broken, and breaks it if a pending rank is gone. When the time is up it throws
  // kExecutionTimeout, and the caller decides whether that breaks the group. `what` completes
  // "waiting for rank 1 ...".
  void Wait(FunctionRef<std::optional<Pending>(int rank)> pending,
            std::chrono::milliseconds timeout, std::string_view what);

  // Runs `meet`, which waits for the other ranks of the subgroup `list` and now and then calls
  // `watch`. That throws if one of `members`, its ranks in this mesh, will never come: it is gone,
  // or waits for this rank with another list, which breaks the group. The members must wait for
  // each other once more before any of them starts another subgroup.
  void MeetSubgroup(const std::vector<int>& members, const std::string& list,
                    FunctionRef<void(FunctionRef<void()> watch)> meet) const;

  // What the group has beyond this mesh. It is set before the group is used.
  struct Beyond {
    bool mpi = false;
    bool relayed = false;  // Rank 0 talks to the other machines for all.
  };
  void set_beyond(Beyond beyond);
  // Says that this process makes no more calls on its groups, or on those that use MPI, though it
  // may live on in MPI_Finalize. The work that it has queued on devices goes on.
  static void StopCalling(bool only_on_mpi);
  bool HasStoppedCalling() const;

  // Whether a rank has ended or dropped the group.
  bool IsGone(int rank) const;
  // The same, or it has called StopCalling.
  bool CallsNoMore(int rank) const;
  // Fails every rank's waits and later calls with this error, unless the group is broken already.
  void Break(ErrorCode code, std::string_view message) const noexcept;
  // Runs `work`. If that throws a Fatal, the group breaks with it before it passes on.
  template <typename Fatal = Error, typename Work>
  auto BreakIfFails(const Work& work) {
    try {
      return work();
    } catch (const Fatal& error) {
      Break(error.code(), error.what());
      throw;
    }
  }
  // Throws if the group is broken, or if this is a forked child.
  void CheckUsable() const;
  // The error that broke the group, which must be broken.
  Error WhyBroken() const;

 private:
  struct Shared;
  struct RankState;
  Shared& shared() const;
  RankState& state(int rank) const;
  // A hash of the list of the subgroup in which `rank` waits for `other`, or 0.
  std::atomic<std::uint32_t>& awaited_list(int rank, int other) const;
  bool IsBroken() const;
  [[noreturn]] void FailBroken() const;
  [[noreturn]] void FailGone(int rank, std::string_view what);

  const int rank_;
  const std::vector<int> names_;
  const std::chrono::milliseconds timeout_;
  const int fork_depth_;
  bool crowded_ = false;
  Beyond beyond_;
  std::string id_;
  std::unique_ptr<Star> star_;
  std::vector<int> pids_;
  std::vector<Descriptor> processes_;  // A pidfd for each rank.
  std::optional<SharedSegment> shared_;
};

}  // namespace paddle_lite::distributed
