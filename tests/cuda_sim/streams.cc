#include "tests/cuda_sim/streams.h"

#include <utility>

#include "tests/cuda_sim/errors.h"

namespace cuda_sim {
namespace {

thread_local std::array<StreamId, kMaxDevices> per_thread_streams{};
thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

std::uintptr_t Key(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

bool BlocksLegacy(const Stream& stream, const Stream& legacy) {
  return legacy.kind == Stream::kLegacy && stream.kind == Stream::kBlocking &&
         stream.device == legacy.device;
}

}  // namespace

Streams::Streams(Scheduler& scheduler) : scheduler_(scheduler) {
  for (int device = 0; device < kMaxDevices; ++device) {
    devices_[device].legacy = AddStream(device, Stream::kLegacy);
  }
}

bool Streams::IsBuiltIn(cudaStream_t handle) {
  return handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
}

StreamId Streams::IdOf(cudaStream_t handle, int device) {
  if (!IsBuiltIn(handle)) return Key(handle);
  if (handle != cudaStreamPerThread) return devices_[device].legacy;
  StreamId& id = per_thread_streams[device];
  if (id == 0) id = AddStream(device, Stream::kBlocking);
  return id;
}

Stream& Streams::Get(cudaStream_t handle, int device) {
  const auto found = streams_.find(IdOf(handle, device));
  Require(found != streams_.end(), cudaErrorInvalidResourceHandle,
          "the stream was destroyed or never created");
  return found->second;
}

StreamId Streams::AddStream(int device, Stream::Kind kind) {
  const StreamId id = NewHandle();
  streams_.emplace(id, Stream{id, device, kind});
  return id;
}

cudaStream_t Streams::CreateStream(int device, Stream::Kind kind) {
  ++live_streams_;
  return reinterpret_cast<cudaStream_t>(AddStream(device, kind));
}

void Streams::DestroyStream(cudaStream_t handle) {
  Require(streams_.erase(Key(handle)) == 1, cudaErrorInvalidResourceHandle,
          "the stream is built in, was destroyed or was never created");
  --live_streams_;
}

Event& Streams::Get(cudaEvent_t handle) {
  const auto found = events_.find(Key(handle));
  Require(found != events_.end(), cudaErrorInvalidResourceHandle,
          "the event was destroyed or never created");
  return found->second;
}

cudaEvent_t Streams::CreateEvent(int device) {
  return reinterpret_cast<cudaEvent_t>(events_.emplace(NewHandle(), Event{device}).first->first);
}

void Streams::DestroyEvent(cudaEvent_t handle) {
  Get(handle);
  events_.erase(Key(handle));
}

// Invalidates the capture of every capturing stream that `conflicts`, and refuses if there is one.
template <typename Predicate>
void Streams::RefuseIfCapturing(Predicate conflicts, cudaError_t error, const char* reason) {
  bool found = false;
  for (auto& [id, stream] : streams_) {
    if (stream.capture && conflicts(stream)) found = stream.capture->invalidated = true;
  }
  Require(!found, error, reason);
}

void Streams::CheckLegacyUse(const Stream& stream) {
  if (stream.kind != Stream::kLegacy) return;
  RefuseIfCapturing([&](const Stream& other) { return BlocksLegacy(other, stream); },
                    cudaErrorStreamCaptureImplicit,
                    "the legacy stream would depend on a capturing stream");
}

// Whether work given to `stream` goes to a graph. Refuses if the stream cannot take work.
bool Streams::Captures(Stream& stream) {
  CheckLegacyUse(stream);
  if (!stream.capture) return false;
  Require(!stream.capture->invalidated, cudaErrorStreamCaptureInvalidated,
          "an earlier call invalidated the capture");
  return true;
}

// Takes the next place in `stream`. Records and waits have no operation: they only move clocks.
void Streams::Order(Stream& stream, std::optional<Operation> operation) {
  Device& device = devices_[stream.device];
  if (stream.kind == Stream::kLegacy) scheduler_.Join(stream.clock, device.blocking_work);
  if (stream.kind == Stream::kBlocking)
    scheduler_.Join(stream.clock, streams_.at(device.legacy).clock);
  if (!operation && scheduler_.IsStalled(stream.id)) operation = Operation{"a stall", {}, [] {}};
  if (operation) {
    scheduler_.Submit({stream.id, stream.device, stream.kind == Stream::kLegacy},
                      std::move(*operation), stream.clock);
  }
  if (stream.kind == Stream::kBlocking) scheduler_.Join(device.blocking_work, stream.clock);
  scheduler_.Join(device.all_work, stream.clock);
}

void Streams::Submit(Stream& stream, Operation operation) {
  if (!Captures(stream)) return Order(stream, std::move(operation));
  stream.capture->operations.push_back(std::move(operation));
}

void Streams::Record(Event& event, Stream& stream) {
  Require(event.device == stream.device, cudaErrorInvalidResourceHandle,
          "the event and the stream belong to different devices");
  if (Captures(stream)) {
    event = {event.device, true, {}, stream.capture->id};
  } else {
    Order(stream, std::nullopt);
    event = {event.device, true, stream.clock};
  }
}

void Streams::WaitFor(const Event& event, Stream& stream) {
  if (Captures(stream)) {
    if (!event.recorded || event.capture == stream.capture->id) return;
    stream.capture->invalidated = true;
    throw Refusal{cudaErrorStreamCaptureIsolation, "the event was recorded outside this capture"};
  }
  Require(event.capture == 0, cudaErrorNotSupported,
          "the simulator does not extend a capture to a second stream");
  scheduler_.Join(stream.clock, event.clock);
  Order(stream, std::nullopt);
}

Clock Streams::HostClock(Stream& stream) {
  RefuseIfCapturing([&](const Stream& other) { return other.id == stream.id; },
                    cudaErrorStreamCaptureUnsupported, "the stream is capturing");
  CheckLegacyUse(stream);
  Clock clock = stream.clock;
  if (stream.kind == Stream::kLegacy) scheduler_.Join(clock, devices_[stream.device].blocking_work);
  return clock;
}

Clock Streams::HostClock(const Event& event) {
  if (event.capture == 0) return event.clock;
  constexpr char kReason[] = "the event was last recorded in a capture";
  RefuseIfCapturing([&](const Stream& stream) { return stream.capture->id == event.capture; },
                    cudaErrorCapturedEvent, kReason);
  throw Refusal{cudaErrorCapturedEvent, kReason};
}

Clock Streams::HostClock(int device) {
  RefuseIfCapturing([&](const Stream& stream) { return stream.device == device; },
                    cudaErrorStreamCaptureUnsupported, "a stream of the device is capturing");
  return devices_[device].all_work;
}

void Streams::BeginCapture(Stream& stream, cudaStreamCaptureMode mode) {
  Require(stream.kind != Stream::kLegacy, cudaErrorStreamCaptureUnsupported,
          "the legacy stream cannot capture");
  Require(!stream.capture, cudaErrorIllegalState, "the stream is already capturing");
  stream.capture = Capture{NewHandle(), mode, std::this_thread::get_id()};
}

cudaGraph_t Streams::EndCapture(Stream& stream) {
  Require(stream.capture.has_value(), cudaErrorIllegalState, "the stream is not capturing");
  Capture capture = *std::exchange(stream.capture, std::nullopt);
  Require(
      capture.mode == cudaStreamCaptureModeRelaxed || capture.thread == std::this_thread::get_id(),
      cudaErrorStreamCaptureWrongThread, "another thread began the capture");
  Require(!capture.invalidated, cudaErrorStreamCaptureInvalidated,
          "an earlier call invalidated the capture");
  graphs_[capture.id] = {stream.device, std::move(capture.operations)};
  return reinterpret_cast<cudaGraph_t>(capture.id);
}

cudaStreamCaptureStatus Streams::CaptureStatus(const Stream& stream) const {
  for (const auto& [id, other] : streams_) {
    Require(!other.capture || !BlocksLegacy(other, stream), cudaErrorStreamCaptureImplicit,
            "the legacy stream is unusable while a blocking stream captures");
  }
  if (!stream.capture) return cudaStreamCaptureStatusNone;
  return stream.capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                     : cudaStreamCaptureStatusActive;
}

void Streams::DestroyGraph(cudaGraph_t graph) {
  Require(graphs_.erase(Key(graph)) == 1, cudaErrorInvalidValue,
          "the graph was destroyed or never captured");
}

cudaGraphExec_t Streams::Instantiate(cudaGraph_t graph) {
  const auto found = graphs_.find(Key(graph));
  Require(found != graphs_.end(), cudaErrorInvalidValue,
          "the graph was destroyed or never captured");
  const std::uintptr_t handle = NewHandle();
  executables_[handle] = found->second;
  return reinterpret_cast<cudaGraphExec_t>(handle);
}

const std::vector<Operation>& Streams::OperationsOf(cudaGraphExec_t graph, Stream& stream) {
  const auto found = executables_.find(Key(graph));
  Require(found != executables_.end(), cudaErrorInvalidValue,
          "the graph was destroyed or never instantiated");
  RefuseIfCapturing([&](const Stream& other) { return other.id == stream.id; },
                    cudaErrorStreamCaptureUnsupported, "the stream is capturing");
  Require(found->second.device == stream.device, cudaErrorNotSupported,
          "the simulator launches a graph only on the device that captured it");
  return found->second.operations;
}

void Streams::DestroyGraph(cudaGraphExec_t graph) {
  Require(executables_.erase(Key(graph)) == 1, cudaErrorInvalidValue,
          "the graph was destroyed or never instantiated");
}

cudaStreamCaptureMode Streams::ExchangeThreadMode(cudaStreamCaptureMode mode) {
  return std::exchange(thread_mode, mode);
}

void Streams::CheckUnsafeCall() {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return;
  RefuseIfCapturing(
      [](const Stream& stream) {
        const Capture& capture = *stream.capture;
        if (capture.thread == std::this_thread::get_id()) {
          return capture.mode != cudaStreamCaptureModeRelaxed;
        }
        return capture.mode == cudaStreamCaptureModeGlobal &&
               thread_mode == cudaStreamCaptureModeGlobal;
      },
      cudaErrorStreamCaptureUnsupported, "a capture forbids this call on this thread");
}

}  // namespace cuda_sim
