#ifndef PADDLE_LITE_TESTS_CUDA_SIM_CONTROL_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_CONTROL_H_

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

struct CUstream_st;

// A test's controls over the CUDA simulator. They look the simulator up at run time, so one test
// binary also runs on the real runtime and without CUDA, where those that act do nothing and those
// that answer throw, so that no check passes by comparing with zero.
// All are thread-safe, and none counts as a CUDA call. Devices are numbered as CUDA numbers them.
namespace cuda_sim {

struct KernelUse {
  std::string name;  // Demangled.
  std::int64_t launches = 0;
};

// A copy, fill, launch or host function, as it was queued.
struct LoggedWork {
  std::string call;
  std::uintptr_t stream = 0;  // The handle, for one that the program created.
  std::uint64_t serial = 0;
  // By stream, the last work that must finish first. It omits what the host has seen finish.
  std::map<std::uintptr_t, std::uint64_t> after;

  bool Follows(const LoggedWork& other) const {
    const auto last = after.find(other.stream);
    return last != after.end() && last->second >= other.serial;
  }
};

namespace detail {

struct Controls {
  void (*stall)(CUstream_st*);
  void (*resume)(CUstream_st*);
  int (*blocked_threads)();
  void (*fail_nth)(const char*, int, int);
  void (*clear_faults)();
  std::int64_t (*call_count)(const char*);
  bool (*has_context)(int);
  std::size_t (*device_bytes)(int);
  std::size_t (*pinned_bytes)();
  std::int64_t (*live_streams)();
  std::int64_t (*live_events)();
  std::int64_t (*live_graphs)();
  std::string (*last_fault)();
  void (*note_host_read)(const void*, std::size_t);
  void (*note_host_write)(const void*, std::size_t);
  std::vector<KernelUse> (*kernels)();
  void (*start_log)();
  std::vector<LoggedWork> (*end_log)();
};

inline const Controls* Find() {
  return static_cast<const Controls*>(dlsym(RTLD_DEFAULT, "cudaSimControls"));
}

// PL_CUDA_SIM_HIDE_CONTROLS makes the tests take the paths that they would on a GPU.
inline const Controls* FindUnlessHidden() {
  return std::getenv("PL_CUDA_SIM_HIDE_CONTROLS") == nullptr ? Find() : nullptr;
}

template <typename Result, typename... Args>
Result Invoke(Result (*Controls::*control)(Args...), Args... args) {
  if (const Controls* controls = FindUnlessHidden()) return (controls->*control)(args...);
  if constexpr (!std::is_void_v<Result>) {
    throw std::logic_error("This check needs the simulator. See SimulatorSees in tests/support.");
  }
}

}  // namespace detail

// Whether the controls work.
inline bool IsLoaded() { return detail::FindUnlessHidden() != nullptr; }
// The same, unless they are hidden.
inline bool IsTheRuntime() { return detail::Find() != nullptr; }

// Work queued on `stream` from now on, event records included, does not run until Resume. A host
// wait for it blocks until another thread resumes. Null is the current device's legacy stream.
inline void Stall(CUstream_st* stream) { detail::Invoke(&detail::Controls::stall, stream); }

// Ends a stall, even if the stream has been destroyed since. The work still runs late.
inline void Resume(CUstream_st* stream) { detail::Invoke(&detail::Controls::resume, stream); }

// How many threads are now waiting for stalled work, so that tests need no sleeps.
inline int BlockedThreads() { return detail::Invoke(&detail::Controls::blocked_threads); }

// Makes the `nth` use of `call` from now (1 is the next; "*" is any call that can fail) return
// `error` once and have no effect. A sticky error, such as 700, then poisons the process.
inline void FailNth(const char* call, int nth, int error) {
  detail::Invoke(&detail::Controls::fail_nth, call, nth, error);
}

// Drops the faults that have not fired, and lifts a sticky error that a fault set. The work that
// the error overtook never runs.
inline void ClearFaults() { detail::Invoke(&detail::Controls::clear_faults); }

// The call that a fault last failed. Empty if none has fired since FailNth or ClearFaults.
inline std::string LastFault() { return detail::Invoke(&detail::Controls::last_fault); }

// How often `call` ("*" for all) has been made, failures included. A forked child inherits counts.
inline std::int64_t CallCount(const char* call) {
  return detail::Invoke(&detail::Controls::call_count, call);
}

inline bool HasContext(int device) {
  return detail::Invoke(&detail::Controls::has_context, device);
}

// The bytes asked of cudaMalloc and cuMemCreate on `device` and not yet freed.
inline std::size_t DeviceBytes(int device) {
  return detail::Invoke(&detail::Controls::device_bytes, device);
}

// The bytes asked of cudaHostAlloc and not yet freed.
inline std::size_t PinnedBytes() { return detail::Invoke(&detail::Controls::pinned_bytes); }

// The streams, the events and the graphs of both kinds that the program has created and not
// destroyed.
inline std::int64_t LiveStreams() { return detail::Invoke(&detail::Controls::live_streams); }
inline std::int64_t LiveEvents() { return detail::Invoke(&detail::Controls::live_events); }
inline std::int64_t LiveGraphs() { return detail::Invoke(&detail::Controls::live_graphs); }

// Every kernel in the program and its loaded libraries, with how often it has been launched.
inline std::vector<KernelUse> Kernels() { return detail::Invoke(&detail::Controls::kernels); }

// EndLog gives the work queued since StartLog, in order. Two that do not follow each other are free
// to overlap on a GPU.
inline void StartLog() { detail::Invoke(&detail::Controls::start_log); }
inline std::vector<LoggedWork> EndLog() { return detail::Invoke(&detail::Controls::end_log); }

// Declare an access to pinned memory that the caller makes now, so that it is checked for races
// without TSan. In a host function it counts as the stream's work. Pageable memory is ignored.
inline void NoteHostRead(const void* pointer, std::size_t size) {
  detail::Invoke(&detail::Controls::note_host_read, pointer, size);
}
inline void NoteHostWrite(const void* pointer, std::size_t size) {
  detail::Invoke(&detail::Controls::note_host_write, pointer, size);
}

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_CONTROL_H_
