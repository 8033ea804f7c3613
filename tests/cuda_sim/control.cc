// The simulator's side of control.h. A control that is misused throws std::invalid_argument.
#include "tests/cuda_sim/control.h"

#include <stdexcept>
#include <utility>

#include "tests/cuda_sim/runtime.h"

namespace cuda_sim {
namespace {

template <typename Body>
auto Locked(Body body) {
  Runtime& runtime = Runtime::Get();
  const Lock lock;
  return body(runtime);
}

bool InRange(int device) { return device >= 0 && device < kMaxDevices; }

void StallStream(cudaStream_t stream) {
  Locked([&](Runtime& runtime) {
    try {
      runtime.scheduler.Stall(runtime.GetStream(stream).id);
    } catch (const Refusal& refusal) {
      throw std::invalid_argument(refusal.reason);
    }
  });
}

void ResumeStream(cudaStream_t stream) {
  Locked([&](Runtime& runtime) {
    runtime.scheduler.Resume(runtime.streams.IdOf(stream, ThisThread().device));
  });
}

int CountBlockedThreads() {
  return Locked([](Runtime& runtime) { return runtime.scheduler.BlockedThreads(); });
}

void AddFault(const char* call, int nth, int error) {
  CheckCallName(call);
  if (nth < 1 || error < 1 || error > cudaErrorUnknown) {
    throw std::invalid_argument("FailNth takes an nth from 1 up and an error from 1 to 999");
  }
  Locked([&](Runtime& runtime) { runtime.AddFault({call, nth, static_cast<cudaError_t>(error)}); });
}

void DropFaults() {
  Locked([](Runtime& runtime) { runtime.ClearFaults(); });
}

std::int64_t CountCalls(const char* call) {
  CheckCallName(call);
  return Locked([&](Runtime& runtime) { return runtime.CallCount(call); });
}

bool ContextExists(int device) {
  return Locked([&](Runtime& runtime) { return InRange(device) && runtime.has_context[device]; });
}

std::size_t CountDeviceBytes(int device) {
  return Locked(
      [&](Runtime& runtime) { return InRange(device) ? runtime.memory.device_bytes(device) : 0; });
}

std::size_t CountPinnedBytes() {
  return Locked([](Runtime& runtime) { return runtime.memory.pinned_bytes(); });
}

std::int64_t CountStreams() {
  return Locked([](Runtime& runtime) { return runtime.streams.live_streams(); });
}

std::int64_t CountEvents() {
  return Locked([](Runtime& runtime) { return runtime.streams.live_events(); });
}

std::int64_t CountGraphs() {
  return Locked([](Runtime& runtime) { return runtime.streams.live_graphs(); });
}

std::string NameLastFault() {
  return Locked([](Runtime& runtime) { return runtime.last_fault(); });
}

void Note(const char* name, Access access) {
  if (access.range.size == 0) return;
  Locked([&](Runtime& runtime) {
    try {
      Require(runtime.memory.Check(access.range).kind != MemoryKind::kDevice, cudaErrorInvalidValue,
              "the host cannot access device memory");
    } catch (const Refusal& refusal) {
      throw std::invalid_argument(refusal.reason);
    }
    runtime.races.HostAccess(name, access);
  });
}

void NoteRead(const void* pointer, std::size_t size) {
  Note("NoteHostRead", {{pointer, size}, Access::kRead});
}

void NoteWrite(const void* pointer, std::size_t size) {
  Note("NoteHostWrite", {{pointer, size}, Access::kWrite});
}

std::vector<KernelUse> ListKernels() {
  return Locked([](Runtime& runtime) { return runtime.kernels.List(); });
}

void OpenLog() {
  Locked([](Runtime& runtime) { runtime.scheduler.log.emplace(); });
}

std::vector<LoggedWork> CloseLog() {
  return Locked([](Runtime& runtime) {
    return std::exchange(runtime.scheduler.log, {}).value_or(std::vector<LoggedWork>());
  });
}

}  // namespace

extern "C" const detail::Controls cudaSimControls = {
    .stall = StallStream,
    .resume = ResumeStream,
    .blocked_threads = CountBlockedThreads,
    .fail_nth = AddFault,
    .clear_faults = DropFaults,
    .call_count = CountCalls,
    .has_context = ContextExists,
    .device_bytes = CountDeviceBytes,
    .pinned_bytes = CountPinnedBytes,
    .live_streams = CountStreams,
    .live_events = CountEvents,
    .live_graphs = CountGraphs,
    .last_fault = NameLastFault,
    .note_host_read = NoteRead,
    .note_host_write = NoteWrite,
    .kernels = ListKernels,
    .start_log = OpenLog,
    .end_log = CloseLog,
};

}  // namespace cuda_sim
