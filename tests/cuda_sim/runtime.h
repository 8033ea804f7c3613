#ifndef PADDLE_LITE_TESTS_CUDA_SIM_RUNTIME_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_RUNTIME_H_

#include <driver_types.h>

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "tests/cuda_sim/config.h"
#include "tests/cuda_sim/errors.h"
#include "tests/cuda_sim/kernels.h"
#include "tests/cuda_sim/memory.h"
#include "tests/cuda_sim/races.h"
#include "tests/cuda_sim/scheduler.h"
#include "tests/cuda_sim/streams.h"
#include "tests/cuda_sim/tsan.h"

namespace cuda_sim {

// What a call needs before its body can run.
enum class Needs {
  kDriver,   // A usable driver with a device.
  kHealth,   // Also no sticky error.
  kContext,  // Also a context on the current device, which the call creates.
};

struct ThreadState {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
};

ThreadState& ThisThread();

// The state of the process, behind one mutex. It is never destroyed.
class Runtime {
 public:
  static Runtime& Get();

  // Counts the call `name`, then refuses if a fault is due or its needs are not met.
  void Enter(const char* name, Needs needs);

  // Makes a refusal the thread's last error, and returns its code.
  cudaError_t Fail(const char* name, const Refusal& refusal) const;

  void Count(const char* name) { ++counts_[name]; }
  std::int64_t CallCount(std::string_view name) const;
  void AddFault(Fault fault);
  void ClearFaults();
  const std::string& last_fault() const { return last_fault_; }

  // The installed index of each device that the program can see.
  const std::vector<int>& visible_devices() const { return visible_; }
  void CheckDevice(int device) const;
  Stream& GetStream(cudaStream_t handle) { return streams.Get(handle, ThisThread().device); }

  const Config config;
  std::mutex mutex;
  Memory memory{config.devices, config.device_bytes};
  RaceChecker races{memory, [this] { scheduler.Halt(cudaErrorIllegalAddress); }};
  Scheduler scheduler{mutex, memory, races, config.seed};
  Streams streams{scheduler};
  KernelRegistry kernels;
  std::array<bool, kMaxDevices> has_context{};
  std::array<std::array<bool, kMaxDevices>, kMaxDevices> accesses_peer{};

 private:
  enum class Phase { kUnused, kRunning, kForked, kUnloading };

  Runtime();
  void Start();
  void FireFaults(std::string_view name);

  Phase phase_ = Phase::kUnused;
  std::vector<int> visible_;
  std::map<std::string_view, std::int64_t> counts_;
  std::vector<Fault> faults_ = config.faults;
  std::string last_fault_;
  bool poisoned_by_fault_ = false;
};

// Holds the runtime's mutex, which TSan must not take for synchronisation in the program.
class Lock {
  const tsan::Hidden hidden_;
  const std::lock_guard<std::mutex> lock_{Runtime::Get().mutex};
};

// Runs `body(runtime)` under the lock as the CUDA call `name`, and returns the call's status.
template <typename Body>
cudaError_t Call(const char* name, Needs needs, Body body) {
  Runtime& runtime = Runtime::Get();
  const Lock lock;
  try {
    runtime.Enter(name, needs);
    body(runtime);
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return runtime.Fail(name, refusal);
  }
}

// The value behind a call's pointer argument. Refuses null.
template <typename T>
T& Out(T* pointer) {
  Require(pointer != nullptr, cudaErrorInvalidValue, "a required pointer is null");
  return *pointer;
}

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_RUNTIME_H_
