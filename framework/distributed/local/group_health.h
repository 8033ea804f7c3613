#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "platform/error.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// Which of a group's ranks on this machine are still there, and whether an error has closed the
// group. They all see the same, through shared memory. Thread-safe.
class GroupHealth {
 public:
  static std::size_t SharedBytes(int ranks);

  // `shared` has SharedBytes, zeroed at first. It and `names`, which are as LocalRanks has them,
  // outlive this object.
  GroupHealth(std::byte* shared, int rank, const std::vector<int>& names, std::vector<pid_t> pids);
  GroupHealth(const GroupHealth&) = delete;
  GroupHealth& operator=(const GroupHealth&) = delete;
  // The others' waits for this rank then fail.
  ~GroupHealth();

  // Before the group is used.
  void NoteUsesMpi();
  // Says that this process makes no more calls on its groups, or on those that use MPI, though it
  // may live on in MPI_Finalize. The work that it has queued on devices goes on.
  static void StopCalling(bool only_on_mpi);
  bool HasStoppedCalling() const;

  // Whether a rank has ended or dropped the group.
  bool IsGone(int rank) const;
  // The same, or it has called StopCalling.
  bool CallsNoMore(int rank) const;

  // Fails every rank's waits and later calls with this error, unless the group is closed already.
  void Close(ErrorCode code, std::string_view message) const noexcept;
  // Runs `work`. If that throws a Fatal, the group closes with it before it passes on.
  template <typename Fatal = Error, typename Work>
  auto CloseIfThrows(const Work& work) const {
    try {
      return work();
    } catch (const Fatal& error) {
      Close(error.code(), error.what());
      throw;
    }
  }
  // Closes the group and throws. `what` completes "waiting for it ...".
  [[noreturn]] void FailBecauseGone(int rank, std::string_view what) const;

  void set_call_number(std::uint64_t number) const { call_number_ = number; }

  bool IsClosed() const;
  // Throws if the group is closed, or if this is a forked child.
  void CheckOpen() const;
  // These three are for a closed group. The first is what the rank that closed it had last given to
  // set_call_number.
  std::uint64_t ClosedInCall() const;
  Error WhyClosed() const;
  [[noreturn]] void FailAsClosed() const;

 private:
  struct Closure;
  struct RankState;

  // False if the rank that is closing the group never finishes writing why.
  bool AwaitClosure() const;

  Closure& closure_;
  RankState* const states_;
  const int rank_;
  const std::vector<int>& names_;
  const std::vector<pid_t> pids_;
  const int fork_depth_;
  std::vector<Descriptor> processes_;  // A pidfd for each rank.
  bool uses_mpi_ = false;              // Under ProcessLock::kLeaf.
  mutable std::atomic<std::uint64_t> call_number_{0};
};

}  // namespace paddle_lite::distributed
