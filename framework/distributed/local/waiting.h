// Waiting for the ranks of this machine to change words in shared memory.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "framework/distributed/local/local_ranks.h"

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

// A word, and the value that a rank has yet to change it from.
struct PendingWord {
  SharedWord* word;
  std::uint32_t seen;
};

// Returns once `pending` gives nothing for any rank. It spins briefly and then sleeps. It throws if
// the group is closed, and closes it if a pending rank is gone. When the time is up it throws
// kExecutionTimeout, and the caller decides whether that closes the group. `what` completes
// "waiting for rank 1 ...". Thread-safe.
void WaitForLocalRanks(const LocalRanks& local,
                       FunctionRef<std::optional<PendingWord>(int rank)> pending,
                       std::chrono::milliseconds timeout, std::string_view what);

}  // namespace paddle_lite::distributed
