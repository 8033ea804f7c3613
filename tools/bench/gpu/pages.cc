// Growing a device's pool, and an arena's sleep and wake, beside what CUDA alone needs for them.
#include <utility>
#include <vector>

#include "memory/allocation.h"
#include "memory/arena.h"
#include "memory/pools.h"
#include "platform/internal.h"
#include "tools/bench/gpu/gpu_bench.h"

namespace paddle_lite::bench {
namespace {

std::size_t TotalBytes() { return Simulated() ? 8 * kMiB : 2 * kGiB; }

// Times `work`, after `prepare` off the clock.
template <typename Prepare, typename Work>
void TimeAfter(benchmark::State& state, const Prepare& prepare, const Work& work) {
  for ([[maybe_unused]] auto step : state) {
    state.PauseTiming();
    prepare();
    state.ResumeTiming();
    work();
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(TotalBytes()));
}

void AddGrowth(std::size_t bytes) {
  const std::string name = "Pages/grow/" + SizeName(bytes);
  Add(name + "/paddle_lite", [=](benchmark::State& state) {
    std::vector<memory::Allocation> blocks;
    const auto empty = [&] {
      blocks.clear();
      GpuStream().Wait();
      memory::Release(kGpu);
    };
    TimeAfter(state, empty, [&] {
      while (blocks.size() < TotalBytes() / bytes) blocks.push_back(memory::Alloc(kGpu, bytes));
    });
  });
  Add(name + "/cudaMalloc", [=](benchmark::State& state) {
    std::vector<void*> blocks(TotalBytes() / bytes);
    const auto empty = [&] {
      for (void*& block : blocks) Require(cudaFree(std::exchange(block, nullptr)));
    };
    TimeAfter(state, empty, [&] {
      for (void*& block : blocks) Require(cudaMalloc(&block, bytes));
    });
    empty();
  });
}

// The first round, which pins the memory that later ones reuse, is not timed.
void AddSleep(const std::string& kind, bool wakes, memory::SleepOptions options) {
  const std::string name = StrCat("Pages/", wakes ? "wake/" : "sleep/", kind);
  Add(name + "/paddle_lite", [=](benchmark::State& state) {
    const memory::Arena arena(kGpu);
    const auto in_use = arena.Use();
    const memory::Allocation block = memory::Alloc(kGpu, TotalBytes());
    const auto sleep = [&] { arena.Sleep(options); };
    const auto wake = [&] { arena.Wake(); };
    sleep();
    if (wakes) {
      TimeAfter(state, sleep, wake);
    } else {
      TimeAfter(state, wake, sleep);
    }
  });
  if (options.discard) return;
  Add(name + "/cudaMemcpy", [=](benchmark::State& state) {
    const memory::Allocation device = memory::Alloc(kGpu, TotalBytes());
    const memory::Allocation pinned = memory::Alloc(CUDAPinnedPlace(), TotalBytes());
    GpuStream().Wait();
    const auto copy = [&] {
      Require(cudaMemcpy((wakes ? device : pinned).ptr(), (wakes ? pinned : device).ptr(),
                         TotalBytes(), cudaMemcpyDefault));
    };
    TimeAfter(
        state, [] {}, copy);
  });
}

[[maybe_unused]] const bool kPagesRegistered = [] {
  for (const std::size_t bytes : {2 * kMiB, 64 * kMiB}) {
    if (bytes <= TotalBytes()) AddGrowth(bytes);
  }
  for (const bool wakes : {false, true}) {
    AddSleep("kept", wakes, {});
    AddSleep("discarded", wakes, {.discard = true});
  }
  return true;
}();

}  // namespace
}  // namespace paddle_lite::bench
