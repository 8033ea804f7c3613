#ifndef PADDLE_LITE_TESTS_CUDA_SIM_STREAMS_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_STREAMS_H_

#include <driver_types.h>

#include <array>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "tests/cuda_sim/config.h"
#include "tests/cuda_sim/scheduler.h"

namespace cuda_sim {

struct Capture {
  std::uintptr_t id;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  bool invalidated = false;
  std::vector<Operation> operations = {};
};

struct Stream {
  enum Kind { kLegacy, kBlocking, kNonBlocking };

  StreamId id;
  int device;
  Kind kind;
  Clock clock{};  // What its next operation follows.
  std::optional<Capture> capture{};
};

struct Event {
  int device;
  bool recorded = false;
  Clock clock{};
  std::uintptr_t capture = 0;  // The capture in which it was last recorded, if any.
};

// Streams, events and graph capture: the rules that decide what each operation follows. Handles
// are never reused, so a destroyed one is always refused. The caller locks.
class Streams {
 public:
  explicit Streams(Scheduler& scheduler);

  static bool IsBuiltIn(cudaStream_t handle);

  // The stream that `handle` means, or meant, on a thread whose current device is `device`.
  StreamId IdOf(cudaStream_t handle, int device);
  Stream& Get(cudaStream_t handle, int device);
  cudaStream_t CreateStream(int device, Stream::Kind kind);
  void DestroyStream(cudaStream_t handle);

  Event& Get(cudaEvent_t handle);
  cudaEvent_t CreateEvent(int device);
  void DestroyEvent(cudaEvent_t handle);

  // Those that the program has created and not destroyed.
  std::int64_t live_streams() const { return live_streams_; }
  std::int64_t live_events() const { return std::ssize(events_); }
  std::int64_t live_graphs() const { return std::ssize(graphs_) + std::ssize(executables_); }

  // Queues `operation`, or adds it to the graph if the stream is capturing.
  void Submit(Stream& stream, Operation operation);
  void Record(Event& event, Stream& stream);
  void WaitFor(const Event& event, Stream& stream);

  // What the host must reach to synchronise with each. Refuses where a capture forbids that.
  Clock HostClock(Stream& stream);
  Clock HostClock(const Event& event);
  Clock HostClock(int device);

  void BeginCapture(Stream& stream, cudaStreamCaptureMode mode);
  cudaGraph_t EndCapture(Stream& stream);
  cudaStreamCaptureStatus CaptureStatus(const Stream& stream) const;
  void DestroyGraph(cudaGraph_t graph);
  cudaGraphExec_t Instantiate(cudaGraph_t graph);
  // What a launch of `graph` on `stream` queues, in order.
  const std::vector<Operation>& OperationsOf(cudaGraphExec_t graph, Stream& stream);
  void DestroyGraph(cudaGraphExec_t graph);
  static cudaStreamCaptureMode ExchangeThreadMode(cudaStreamCaptureMode mode);

  // Guards a call that CUDA deems unsafe during capture: if a capture forbids such calls on this
  // thread, invalidates the capture and refuses.
  void CheckUnsafeCall();

 private:
  std::uintptr_t NewHandle() { return last_handle_ += 16; }
  StreamId AddStream(int device, Stream::Kind kind);
  template <typename Predicate>
  void RefuseIfCapturing(Predicate conflicts, cudaError_t error, const char* reason);
  void CheckLegacyUse(const Stream& stream);
  bool Captures(Stream& stream);
  void Order(Stream& stream, std::optional<Operation> operation);

  Scheduler& scheduler_;
  std::uintptr_t last_handle_ = 0x1000;
  std::int64_t live_streams_ = 0;
  std::map<StreamId, Stream> streams_;
  std::map<std::uintptr_t, Event> events_;
  struct Graph {
    int device;
    std::vector<Operation> operations;
  };
  std::map<std::uintptr_t, Graph> graphs_;
  std::map<std::uintptr_t, Graph> executables_;

  // These outlive destroyed streams, whose work still counts.
  struct Device {
    StreamId legacy = 0;
    Clock blocking_work;
    Clock all_work;
  };
  std::array<Device, kMaxDevices> devices_;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_STREAMS_H_
