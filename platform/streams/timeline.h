// The progress of one CUDA stream.
//
// Note [Tickets]: a ticket names all the work queued on a stream so far, and taking one costs an
// atomic load. A CUDA event is recorded only when something must wait for a ticket that no event
// covers yet, so work that stays on one stream records none. A late event also covers whatever was
// queued in between; where that would cost overlap, call Mark straight after the work.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "platform/cuda/runtime.h"
#include "platform/streams/capture_gate.h"
#include "platform/streams/work_outcome.h"

namespace paddle_lite {

using Ticket = std::uint64_t;

// Stands for work that the application has yet to queue. Whoever meets it takes Now() instead.
inline constexpr Ticket kOpenTicket = UINT64_MAX;

// Thread-safe. It outlives its Stream for as long as blocks and tensors hold tickets of it, but a
// stream of our own ends with its last Stream, and leaves at most one event behind.
class Timeline {
 public:
  // Creates a stream.
  explicit Timeline(int device);
  // For Borrow.
  Timeline(cuda::StreamRef borrowed, std::uint64_t id);
  virtual ~Timeline();

  // The one timeline of the application's stream, which may be used until a matching Close.
  static std::shared_ptr<Timeline> Borrow(cuda::StreamRef stream);

  cuda::StreamRef stream() const { return stream_; }

  StreamOutcomes& outcomes() { return outcomes_; }
  CaptureGate& capture_gate() { return capture_gate_; }

  Ticket Now() const { return next_; }
  Ticket Resolve(Ticket ticket) const { return ticket == kOpenTicket ? Now() : ticket; }
  // Every ticket up to this one is known to be done.
  Ticket completed() const { return completed_; }

  // Records an event and returns the ticket that it completes.
  Ticket Mark();
  // Never blocks, and is false while the stream is being captured.
  virtual bool IsDone(Ticket ticket);
  // False where asking IsDone again and again could go on for ever.
  virtual bool CanPoll(Ticket ticket);
  // Blocks the host. Even if it throws, the work is over unless the device is lost or the stream is
  // being captured, so a caller that unwinds may free what the work uses.
  virtual void Wait(Ticket ticket);
  // Holds back this stream's later work until `other` has done `ticket`.
  void WaitFor(Timeline& other, Ticket ticket);

  // Throws while the stream is being captured into a graph, by the application or by us.
  void RefuseCapture() const;

  // For CaptureGraph. Nothing is really queued between the first of these and either of the others,
  // so one event from before the capture covers every ticket. See Note [Captures].
  void BeginCapture();
  cuda::GraphRef EndCapture();
  void AbandonCapture() noexcept;

  // A Stream and its copies are gone. After the last, a lender may destroy its stream, or queue
  // work that it has declared: waiting for that takes the whole device.
  void Close() noexcept;
  // Whether no Stream is left, so that nobody will wait for it and find out that it has finished.
  bool closed() const { return closed_; }
  bool given_back() const { return closed_ && !owned_; }

  // Null, or one timeline to stand for all those that only a wait for the whole device can settle,
  // if that is so of `ticket` and too many are remembered already.
  std::shared_ptr<Timeline> WholeDeviceTimeline(Ticket ticket) const noexcept;

 protected:
  // For pl_replay's model of a stream, which has no device to ask.
  void CompleteAll() { Complete(next_++); }

 private:
  class OwnedEvent;
  class OwnedStream;
  struct Marker {
    Ticket ticket = 0;
    std::shared_ptr<OwnedEvent> event;
  };

  // These need mutex_.
  const Marker* FindMarker(Ticket ticket) const;
  const Marker& AddMarker();
  void DropFinishedMarkers();
  void CloseOwned();
  // The first marker that covers `ticket`, recorded now if need be. It has no event if the stream
  // was given back without one.
  Marker Cover(Ticket ticket);

  void WaitOnce(Ticket ticket);
  void Complete(Ticket ticket);

  const bool owned_;
  std::shared_ptr<OwnedStream> owned_stream_;  // Needs mutex_. Null once it is closed.
  const cuda::StreamRef stream_;
  const std::uint64_t id_ = 0;  // Of a borrowed stream, whose handle CUDA may use again.
  std::atomic<Ticket> next_{1};
  std::atomic<Ticket> completed_{0};
  std::atomic<bool> closed_{false};          // Changes under mutex_.
  std::atomic<Ticket> covered_at_close_{0};  // By an event, for a stream that was given back.
  std::shared_ptr<Timeline> whole_device_;   // What a borrowed stream falls back to.

  std::mutex mutex_;
  std::deque<Marker> markers_;
  std::shared_ptr<OwnedEvent> spare_;
  int borrowers_ = 0;
  bool in_our_capture_ = false;

  StreamOutcomes outcomes_;
  CaptureGate capture_gate_;
};

// A ticket with its timeline. Without one, there is nothing to wait for.
struct StreamPoint {
  std::shared_ptr<Timeline> timeline;
  Ticket ticket = 0;

  bool KnownDone() const { return timeline == nullptr || ticket <= timeline->completed(); }
  bool IsDone() const { return timeline == nullptr || timeline->IsDone(ticket); }
  void Wait() const {
    if (timeline != nullptr) timeline->Wait(ticket);
  }
  // Lets go of the timeline if WholeDeviceTimeline offers another.
  void FallBackToWholeDevice() noexcept;
};

}  // namespace paddle_lite
