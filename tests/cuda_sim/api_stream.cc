// The CUDA calls for streams, events, host functions and graphs.
#include <cuda_runtime_api.h>

#include "tests/cuda_sim/runtime.h"

namespace cuda_sim {
namespace {

cudaError_t CreateStream(const char* name, cudaStream_t* handle, unsigned flags) {
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    Require(flags <= cudaStreamNonBlocking, cudaErrorInvalidValue, "there is no such flag");
    cudaStream_t& result = Out(handle);
    result = runtime.streams.CreateStream(
        ThisThread().device, flags == cudaStreamDefault ? Stream::kBlocking : Stream::kNonBlocking);
  });
}

Clock HostClock(Runtime& runtime, cudaStream_t stream) {
  Clock clock = runtime.streams.HostClock(runtime.GetStream(stream));
  runtime.streams.CheckUnsafeCall();
  return clock;
}

Clock HostClock(Runtime& runtime, cudaEvent_t event) {
  Clock clock = runtime.streams.HostClock(runtime.streams.Get(event));
  runtime.streams.CheckUnsafeCall();
  return clock;
}

// Not being ready is no failure, so it does not become the last error.
template <typename Handle>
cudaError_t Query(const char* name, Needs needs, Handle handle) {
  bool ready = false;
  const cudaError_t status = Call(name, needs, [&](Runtime& runtime) {
    ready = runtime.scheduler.Poll(HostClock(runtime, handle));
  });
  return status == cudaSuccess && !ready ? cudaErrorNotReady : status;
}

cudaStreamCaptureMode Checked(cudaStreamCaptureMode mode) {
  Require(mode <= cudaStreamCaptureModeRelaxed, cudaErrorInvalidValue, "there is no such mode");
  return mode;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return CreateStream(__func__, stream, cudaStreamDefault);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return CreateStream(__func__, stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Call(__func__, Needs::kContext,
              [&](Runtime& runtime) { runtime.streams.DestroyStream(stream); });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return Call(__func__, Streams::IsBuiltIn(stream) ? Needs::kContext : Needs::kHealth,
              [&](Runtime& runtime) { Out(device) = runtime.GetStream(stream).device; });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return Call(__func__, Needs::kContext,
              [&](Runtime& runtime) { Out(id) = runtime.GetStream(stream).id; });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Query(__func__, Needs::kContext, stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Call(__func__, Needs::kContext,
              [&](Runtime& runtime) { runtime.scheduler.Wait(HostClock(runtime, stream)); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    Require(flags == cudaEventWaitDefault, cudaErrorNotSupported,
            "the simulator has no flags here");
    runtime.streams.WaitFor(runtime.streams.Get(event), runtime.GetStream(stream));
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  const char* name = __func__;
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    Require(function != nullptr, cudaErrorInvalidValue, "the function is null");
    runtime.streams.Submit(
        runtime.GetStream(stream),
        {.name = name, .body = [function, data] { function(data); }, .host_function = true});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    Require((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) == 0, cudaErrorNotSupported,
            "the simulator has only the blocking-sync and disable-timing flags");
    cudaEvent_t& result = Out(event);
    result = runtime.streams.CreateEvent(ThisThread().device);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Call(__func__, Needs::kContext,
              [&](Runtime& runtime) { runtime.streams.DestroyEvent(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.Record(runtime.streams.Get(event), runtime.GetStream(stream));
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return Query(__func__, Needs::kHealth, event); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call(__func__, Needs::kHealth,
              [&](Runtime& runtime) { runtime.scheduler.Wait(HostClock(runtime, event)); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.BeginCapture(runtime.GetStream(stream), Checked(mode));
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    Out(graph) = nullptr;
    *graph = runtime.streams.EndCapture(runtime.GetStream(stream));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    Out(status) = runtime.streams.CaptureStatus(runtime.GetStream(stream));
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Call(__func__, Needs::kDriver,
              [&](Runtime&) { *mode = Streams::ExchangeThreadMode(Checked(Out(mode))); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Call(__func__, Needs::kContext,
              [&](Runtime& runtime) { runtime.streams.DestroyGraph(graph); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    Require(flags == 0, cudaErrorNotSupported, "the simulator has no flags here");
    cudaGraphExec_t& result = Out(executable);
    result = runtime.streams.Instantiate(graph);
  });
}

// Each launch queues copies of the operations, none of which has run.
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    Stream& stream = runtime.GetStream(handle);
    const std::vector<Operation>& operations = runtime.streams.OperationsOf(executable, stream);
    // The memory of a copy or a fill may have gone since the capture. A kernel checks its own.
    for (const Operation& operation : operations) {
      for (const Access& access : operation.accesses) {
        Require(runtime.memory.Check(access.range).kind != MemoryKind::kPageable,
                cudaErrorInvalidValue, "the graph uses memory that is pageable, or was freed");
      }
    }
    for (const Operation& operation : operations) runtime.streams.Submit(stream, operation);
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return Call(__func__, Needs::kContext,
              [&](Runtime& runtime) { runtime.streams.DestroyGraph(executable); });
}

}  // extern "C"
}  // namespace cuda_sim
