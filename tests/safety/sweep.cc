#include "tests/safety/sweep.h"

#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <new>

#include "memory/pool/pool_registry.h"
#include "tests/safety/system_faults.h"
#include "tests/support/support.h"

// Present under AddressSanitizer.
extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();

// ThreadSanitizer would sleep for a second as each of hundreds of children exits.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "atexit_sleep_ms=0";
}

namespace paddle_lite::test {
namespace {

constexpr unsigned kDeadlockSeconds = 60;

// Also a child's exit status. kCount sizes an array.
enum Outcome { kWrong = 1, kNotReached, kThrew, kRecovered, kCount };

struct DeviceLost {};

std::atomic<int> errors_logged = 0;

bool IsCudaCall(const std::string& call) { return call == "*" || call.starts_with("cu"); }

// The CUDA call that was made to fail, if one has.
std::string FailedCudaCall() { return cuda_sim::IsLoaded() ? cuda_sim::LastFault() : ""; }

// What the process holds of CUDA's.
struct CudaResources {
  CudaResources() {
    if (!cuda_sim::IsLoaded()) return;  // The sweeps then use no device.
    bytes = cuda_sim::DeviceBytes(0) + cuda_sim::DeviceBytes(1) + cuda_sim::PinnedBytes();
    streams = cuda_sim::LiveStreams();
    events = cuda_sim::LiveEvents();
    graphs = cuda_sim::LiveGraphs();
  }

  std::size_t bytes = 0;
  std::int64_t streams = 0;
  std::int64_t events = 0;
  std::int64_t graphs = 0;
};

// Fails after a race, which the simulator makes a sticky error.
void FinishAllWork() {
  for (int device = 0; cuda_sim::IsLoaded() && device < 2; ++device) {
    EXPECT_EQ(cudaSetDevice(device), cudaSuccess);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }
}

// Checks that the pools add up, and leaves them empty, with their flags as at the start.
void EmptyPools() {
  for (const std::atomic<memory::Pool*>& slot : memory::pools) {
    if (slot == nullptr) continue;
    const Place place = slot.load()->place();
    const memory::Stats stats = memory::GetStats(place);
    EXPECT_EQ(stats.allocated, 0) << place;
    EXPECT_LE(stats.reserved, stats.limit) << place;
    if (!is_gpu_place(place)) {
      EXPECT_EQ(stats.cuda_pinned + stats.mlocked + stats.pageable, stats.reserved) << place;
    }
    memory::SetOutOfMemoryCallback(place, nullptr);
    memory::SetLimit(place, 0);
    memory::Release(place);  // A lost device may have left a mapping in an empty range.
    EXPECT_TRUE(slot.load()->CheckInvariants()) << place;
    // A small limit makes small chunks, which are quicker to fill with the simulator's garbage.
    memory::SetLimit(place, is_cuda_pinned_place(place) ? 2 * kMiB : 256 * kMiB);
  }
  SetFlag("use_system_allocator", "false");
  SetFlag("init_allocated_mem", "false");
  SetFlag("pinned_memory_backend", "auto");
}

// The contexts' streams last for good, and each keeps one spare event once it has had any.
CudaResources Settle() {
  FinishAllWork();
  EmptyPools();
  for (const Place place : {kGpu0, kGpu1}) {
    if (!cuda_sim::IsLoaded()) break;
    const Stream& stream = ContextStream(place);
    stream.Record().Wait();
    stream.Record().Wait();
  }
  return {};
}

void CheckThreadState(const Fault& fault) {
  if (!cuda_sim::IsLoaded()) return;
  const cudaError_t last_error = cudaGetLastError();
  if (!fault.sticky) {
    EXPECT_EQ(last_error, cudaSuccess) << "the application would find the library's error";
  }
  int device = -1;
  cudaGetDevice(&device);
  EXPECT_EQ(device, 1);
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  cudaThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
}

// Only the failure of the very call that gives something back may leak it, and not silently.
void CheckLeaks(const CudaResources& before, const CudaResources& after, const Fault& fault,
                const std::string& failed) {
  const auto check = [&](const char* what, bool leaked, bool excused) {
    if (!leaked) return;
    EXPECT_TRUE(excused || fault.sticky) << "it leaked " << what;
    EXPECT_GT(errors_logged, 0) << "it leaked " << what << " without a word";
  };
  check("memory", after.bytes != before.bytes, failed.starts_with("cudaFree"));
  check("a stream", after.streams != before.streams, failed == "cudaStreamDestroy");
  check("a graph", after.graphs != before.graphs, failed.starts_with("cudaGraph"));
  check("an event", after.events != before.events, failed == "cudaEventDestroy");
}

// `before` is what Settle would return now.
Outcome RunOnce(Scenario scenario, const Fault& fault, int nth, CudaResources& before) {
  alarm(kDeadlockSeconds);
  errors_logged = 0;
  if (cuda_sim::IsLoaded()) cudaSetDevice(1);  // The scenarios work mostly on the other.
  // CUDA never calls a host function that a sticky error overtakes, so its argument is lost.
  const bool may_leak = fault.sticky && __lsan_disable != nullptr;
  if (may_leak) __lsan_disable();
  if (IsCudaCall(fault.call)) {
    cuda_sim::FailNth(fault.call.c_str(), nth, fault.error);
  } else {
    FailNthSystemCall(fault.call, nth, fault.lasting);
  }
  Trial trial(fault);
  try {
    scenario(trial);
  } catch (const DeviceLost&) {
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  const std::string failed = SystemFaultFired() ? fault.call : FailedCudaCall();
  cuda_sim::ClearFaults();
  FailNthSystemCall("", 0, false);
  if (may_leak) __lsan_enable();

  CheckThreadState(fault);
  EXPECT_NO_THROW(const CudaResources after = Settle();
                  CheckLeaks(std::exchange(before, after), after, fault, failed));
  alarm(0);
  if (!testing::Test::HasFailure()) {
    return failed.empty() ? kNotReached : trial.threw() ? kThrew : kRecovered;
  }
  ADD_FAILURE() << "after failing use " << nth << " of " << fault.call << " (" << failed
                << ") with error " << fault.error;
  return kWrong;
}

Outcome RunInChild(Scenario scenario, const Fault& fault, int nth) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    CudaResources contexts;
    if (cuda_sim::IsLoaded()) contexts.streams = contexts.events = 2;
    const Outcome outcome = RunOnce(scenario, fault, nth, contexts);
    const testing::TestResult& result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    _exit(outcome);
  }
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  const int outcome = WIFEXITED(status) ? WEXITSTATUS(status) : kWrong;
  if (outcome > kWrong && outcome < kCount) return static_cast<Outcome>(outcome);
  ADD_FAILURE() << "status " << status << " after failing use " << nth << " of " << fault.call;
  return kWrong;
}

void FailEachInTurn(const std::vector<Fault>& faults,
                    const std::function<Outcome(const Fault&, int)>& run) {
  SetLogCallback([](LogLevel level, std::string_view /*message*/) {
    if (level == LogLevel::kError) ++errors_logged;
  });
  std::array<int, kCount> counts = {};
  for (const Fault& fault : faults) {
    const int step = kSanitized && (fault.call == "*" || fault.call == "new") ? 7 : 1;  // For time.
    for (int nth = 1; !testing::Test::HasFailure(); nth += step * fault.step) {
      const Outcome outcome = run(fault, nth);
      ++counts[outcome];
      if (outcome == kNotReached) break;
    }
  }
  SetLogCallback(nullptr);
  EXPECT_GT(counts[kThrew] + counts[kRecovered], 0);
  std::printf("Survived %d faults: %d with an error and %d without.\n",
              counts[kThrew] + counts[kRecovered], counts[kThrew], counts[kRecovered]);
}

}  // namespace

void Trial::Do(const std::function<void()>& action) {
  try {
    const NewMayFail inside;
    return action();
  } catch (const std::bad_alloc&) {
    if (threw_ || !SystemFaultFired()) throw;
    threw_ = true;
  } catch (const Error& error) {
    if (threw_ || (!SystemFaultFired() && FailedCudaCall().empty())) throw;
    threw_ = true;
    // Without a count of the devices, the library can only say why there are none.
    const bool no_devices =
        std::string_view(error.what()).find("did not start") != std::string_view::npos;
    EXPECT_EQ(error.code(), no_devices ? ErrorCode::kUnavailable : fault_.code) << error.what();
  }
  if (fault_.sticky) throw DeviceLost();
  EndSystemFaults();
  action();
}

bool Trial::DeviceIsLost() const { return fault_.sticky && !FailedCudaCall().empty(); }

void Sweep(Scenario scenario, const std::vector<Fault>& faults) {
  for (const Place place : {kGpu0, kGpu1}) {
    if (Exists(place)) MapsPages(place);  // A fault in its set-up would last.
  }
  CudaResources held = Settle();
  FailEachInTurn(faults,
                 [&](const Fault& fault, int nth) { return RunOnce(scenario, fault, nth, held); });
}

void SweepFromColdStart(Scenario scenario, const std::vector<Fault>& faults) {
  InFreshProcess([&] {
    FailEachInTurn(faults,
                   [&](const Fault& fault, int nth) { return RunInChild(scenario, fault, nth); });
  });
}

}  // namespace paddle_lite::test
