// The limits that traces need, on the real pools.
#include <optional>
#include <random>
#include <sstream>

#include "tests/support/support.h"
#include "tools/commands/replay/trace.h"

namespace paddle_lite::test {
namespace {

using tools::Trace;

Trace Parse(const std::string& text) {
  std::istringstream input(text);
  return tools::ParseTrace(input, "trace");
}

std::vector<Trace> RecordedTraces() {
  std::vector<Trace> traces;
  for (const char* name : {"decode", "train_fixed", "train_ragged"}) {
    traces.push_back(
        Parse(RunCommand(StrCat("xz -dc '" PADDLE_LITE_TRACES "/", name, ".trace.xz'")).output));
  }
  return traces;
}

// As a compiled model's buffers are: a few dozen at a time, of any size, that fill 1 GiB again and
// again.
Trace PackedTrace(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<std::pair<int, std::size_t>> live;
  std::size_t total = 0;
  std::string text;
  for (int id = 0; id < 300; ++id) {
    const std::size_t bytes = kKiB * (1 + random() % (1024 << random() % 10));
    while (total + bytes > kGiB) {
      std::swap(live[random() % live.size()], live.back());
      text += StrCat("f ", live.back().first, "\n");
      total -= live.back().second;
      live.pop_back();
    }
    text += StrCat("a ", id, " ", bytes, "\n");
    total += live.emplace_back(id, bytes).second;
  }
  return Parse(text);
}

void StartUnder(double factor, const Trace& trace, Place place) {
  memory::SetLimit(place, 0);
  memory::SetLimit(place, static_cast<std::size_t>(factor * static_cast<double>(trace.peak_live)));
  memory::Release(place);
  memory::ResetPeaks(place);
}

void Play(const Trace& trace, Place place) {
  std::vector<std::optional<memory::Allocation>> blocks(trace.slots);
  for (const tools::TraceEvent& event : trace.events) {
    blocks[event.slot].reset();
    if (event.allocates) blocks[event.slot] = memory::Alloc(place, event.bytes);
  }
}

class OnPages : public OnEachPlace {};
INSTANTIATE_TEST_SUITE_P(, OnPages, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(OnPages, TracesFitATwentiethAboveTheirPeak) {
  std::vector<Trace> traces = RecordedTraces();
  for (unsigned seed = 0; seed < 8; ++seed) traces.push_back(PackedTrace(seed));
  for (const Trace& trace : traces) {
    StartUnder(1.05, trace, GetParam());
    EXPECT_NO_THROW(Play(trace, GetParam())) << &trace - traces.data();
  }
}

TEST_P(OnPages, ASecondReplayMapsNothing) {
  for (const Trace& trace : RecordedTraces()) {
    StartUnder(1.3, trace, GetParam());
    Play(trace, GetParam());
    const std::size_t mapped = memory::GetStats(GetParam()).system_allocations;
    for (const bool waits : {false, true}) {
      if (waits) ContextStream(GetParam()).Wait();
      Play(trace, GetParam());
      EXPECT_EQ(memory::GetStats(GetParam()).system_allocations, mapped) << trace.events.size();
    }
  }
}

class OnChunks : public OnEachPlace {};
INSTANTIATE_TEST_SUITE_P(, OnChunks, testing::Values(kPinned, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(OnChunks, RecordedTracesFitAFifthAboveTheirPeak) {
  SetFlag("pinned_memory_backend", "pageable");
  SetFlag("gpu_memory_backend", "malloc");
  for (const Trace& trace : RecordedTraces()) {
    StartUnder(1.2, trace, GetParam());
    EXPECT_NO_THROW(Play(trace, GetParam())) << trace.events.size();
  }
}

}  // namespace
}  // namespace paddle_lite::test
