// Tests that run on several ranks, each in a fresh process.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "tests/support/support.h"

namespace paddle_lite::test {

struct World {
  int size;
  bool or_more = false;
  // This rank ends by a signal on purpose, or every rank for kAll.
  int killed = kNone;

  static constexpr int kNone = -1;
  static constexpr int kAll = -2;
};
inline World Exactly(int size) { return {size}; }
inline World AtLeast(int size) { return {size, true}; }

// Runs the calling test again in `world.size` new processes, with torchrun's variables, and there
// calls `body`, whose expectations and GTEST_SKIP count. The test fails if a rank fails, crashes or
// hangs, and says which. Call it once in a test, before anything else.
//
// If a launcher such as mpirun started the test program, `body` runs in this process instead, and
// the test is skipped unless the launcher's world suits it.
void OnRanks(World world, const std::function<void(const ProcessGroup& group)>& body);

// The same, for a body that makes its own group.
void OnProcesses(World world, const std::function<void(int rank)>& body);

// The two halves of those. IfRank runs `body` and exits if this process is a rank, and RunRanks
// starts the ranks and waits for them.
void IfRank(const std::function<void(int rank)>& body);
struct RanksResult {
  std::string failures;
  std::string skipped;
};
RanksResult RunRanks(World world, std::chrono::milliseconds timeout);

// The CPU, or a device for this rank. Devices are shared if there are too few.
Place PlaceOfRank(PlaceKind kind, const ProcessGroup& group);

}  // namespace paddle_lite::test
