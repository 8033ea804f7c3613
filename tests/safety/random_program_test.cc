// Random programs on several streams, devices and threads, against a sequential model.
//
// PADDLE_LITE_SEEDS sets how many run, and PADDLE_LITE_FIRST_SEED where they start.
#include <cstdlib>
#include <map>
#include <thread>
#include <utility>

#include "platform/cuda/runtime.h"
#include "tests/safety/actor.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

int FromEnvironment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoi(text);
}

// Each storage goes to one thread, or to all for reading, or to all in disjoint slices.
void ShareOut(ProgramThread& owner, std::vector<ProgramThread>& actors) {
  owner.DropGraphs();
  std::map<const void*, int> fates;
  const int count = static_cast<int>(actors.size());
  for (Modelled& view : std::exchange(owner.views, {})) {
    const auto [entry, first] = fates.emplace(view.identity(), owner.Below(count + 4));
    const int fate = entry->second;
    if (fate < count) {
      actors[fate].views.push_back(view);
    } else if (fate < count + 2) {
      view.read_only = true;
      for (ProgramThread& actor : actors) actor.views.push_back(view);
    } else if (first && view.writable()) {
      const int dim = fate - count - 2;
      for (int i = 0; i < count; ++i) {
        const int begin = view.size(dim) * i / count;
        const int end = view.size(dim) * (i + 1) / count;
        if (begin < end) actors[i].views.push_back(view.Slice(begin, end, dim));
      }
    }
  }
  for (ProgramThread& actor : actors) actor.lanes = owner.lanes;
}

void LiftLimits() {
  for (const Place place : {kCpu, kPinned, kGpu0, kGpu1}) {
    if (Exists(place)) memory::SetLimit(place, 256 * kMiB);
  }
}

void RunThreads(ProgramThread& owner) {
  std::vector<ProgramThread> actors;
  for (int i = 2 + owner.Below(2); i > 0; --i) actors.emplace_back(owner.Below(1 << 30));
  ShareOut(owner, actors);
  std::vector<std::thread> threads;
  threads.reserve(actors.size());
  for (ProgramThread& actor : actors) threads.emplace_back([&] { EXPECT_NO_THROW(actor.Run(20)); });
  for (std::thread& thread : threads) thread.join();
  for (ProgramThread& actor : actors) owner.Inherit(actor);
}

void RunProgram(int seed) {
  ProgramThread owner(seed);
  SetFlag("use_system_allocator", owner.Below(8) == 0 ? "true" : "false");
  SetFlag("init_allocated_mem", owner.Below(8) == 0 ? "true" : "false");
  LiftLimits();
  for (int round = 0; round < 2; ++round) {
    owner.Run(30);
    RunThreads(owner);
  }
  LiftLimits();
  owner.CheckAll();
}

TEST(RandomProgramTest, AgreesWithASequentialModel) {
  SKIP_WITHOUT(kGpu0);
  const int first = FromEnvironment("PADDLE_LITE_FIRST_SEED", 0);
  const int count = FromEnvironment("PADDLE_LITE_SEEDS", kSanitized ? 60 : 300);
  for (int seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    ASSERT_NO_THROW(RunProgram(seed));
    // The work of dropped tensors has to run too, for a kernel is checked only then.
    for (int device = 0; device < std::min(2, CUDADeviceCount()); ++device) {
      ASSERT_NO_THROW(cuda::SynchronizeDevice(device));
    }
  }
}

}  // namespace
}  // namespace paddle_lite::test
