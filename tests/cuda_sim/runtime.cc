#include "tests/cuda_sim/runtime.h"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "tests/cuda_sim/devices.h"

namespace cuda_sim {
namespace {

constexpr int kRaceExitStatus = 66;  // As TSan's.

Config ReadConfig() {
  Config config;
  const char* options = std::getenv(kOptionsVariable);
  try {
    for (const std::string_view option : Split(options != nullptr ? options : "", ' ')) {
      ApplyOption(option, config);
    }
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "cuda_sim: in %s, %s\n", kOptionsVariable, error.what());
    std::_Exit(1);
  }
  return config;
}

// Programs often drop a status, as in a destructor, so a race also fails the process.
void FailIfRaced() {
  const Lock lock;
  if (!Runtime::Get().races.raced()) return;
  std::fflush(nullptr);
  std::_Exit(kRaceExitStatus);
}

// Made at load so that its fork handlers are registered before the program's. They then take the
// mutex last, after any lock under which the program calls CUDA.
[[maybe_unused]] const Runtime& loaded = Runtime::Get();

}  // namespace

ThreadState& ThisThread() {
  thread_local ThreadState state;
  return state;
}

Runtime& Runtime::Get() {
  static auto* const runtime = new Runtime;
  return *runtime;
}

Runtime::Runtime() : config(ReadConfig()) {
  std::atexit(FailIfRaced);
  pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                 [] {
                   if (Get().phase_ == Phase::kRunning) Get().phase_ = Phase::kForked;
                   Get().mutex.unlock();
                 });
}

void Runtime::Start() {
  phase_ = Phase::kRunning;
  visible_ = VisibleDevices(config.devices);
  // As in CUDA, a global that was made before the first call is destroyed after the runtime.
  std::atexit([] {
    Runtime& runtime = Get();
    const Lock lock;
    if (runtime.phase_ != Phase::kRunning) return;
    runtime.phase_ = Phase::kUnloading;
    runtime.scheduler.Halt(cudaErrorCudartUnloading);
    runtime.races.ReleaseFibers();
  });
}

void Runtime::Enter(const char* name, Needs needs) {
  Count(name);
  Require(phase_ != Phase::kForked, cudaErrorInitializationError,
          "the process was forked after its parent used CUDA");
  Require(phase_ != Phase::kUnloading, cudaErrorCudartUnloading, "the process is exiting");
  Require(!RaceChecker::InHostFunction(), cudaErrorNotPermitted,
          "a host function may not call CUDA");
  if (phase_ == Phase::kUnused) Start();
  FireFaults(name);
  Require(!visible_.empty(), cudaErrorNoDevice, "no device is visible");
  if (needs == Needs::kDriver) return;
  Require(scheduler.halted() == cudaSuccess, scheduler.halted(), "an earlier error is sticky");
  if (needs == Needs::kContext) has_context[ThisThread().device] = true;
}

void Runtime::FireFaults(std::string_view name) {
  cudaError_t error = cudaSuccess;
  for (Fault& fault : faults_) {
    if ((fault.call == "*" || fault.call == name) && --fault.nth == 0) error = fault.error;
  }
  std::erase_if(faults_, [](const Fault& fault) { return fault.nth == 0; });
  if (error != cudaSuccess) last_fault_ = name;
  if (Describe(error).sticky && scheduler.halted() == cudaSuccess) {
    poisoned_by_fault_ = true;
    scheduler.Halt(error);
  }
  Require(error == cudaSuccess, error, "the fault was injected");
}

void Runtime::AddFault(Fault fault) {
  faults_.push_back(std::move(fault));
  last_fault_.clear();
}

void Runtime::ClearFaults() {
  last_fault_.clear();
  faults_.clear();
  if (poisoned_by_fault_ && !races.raced() && phase_ == Phase::kRunning) {
    scheduler.Abandon();
    streams.AbandonCaptures();
    scheduler.Halt(cudaSuccess);
  }
  poisoned_by_fault_ = false;
}

cudaError_t Runtime::Fail(const char* name, const Refusal& refusal) const {
  if (config.verbose) {
    std::fprintf(stderr, "cuda_sim: %s returns %s: %s\n", name, Describe(refusal.error).name,
                 refusal.reason);
  }
  return ThisThread().last_error = refusal.error;
}

std::int64_t Runtime::CallCount(std::string_view name) const {
  std::int64_t total = 0;
  for (const auto& [call, count] : counts_) {
    if (name == "*" || name == call) total += count;
  }
  return total;
}

void Runtime::CheckDevice(int device) const {
  Require(device >= 0 && device < std::ssize(visible_), cudaErrorInvalidDevice,
          "there is no such device");
}

}  // namespace cuda_sim
