#pragma once

#include <cstdint>
#include <memory>

#include "export.h"
#include "place.h"

struct CUstream_st;  // cudaStream_t is a pointer to this.

namespace paddle_lite {

class Timeline;

// The work that a stream had queued when Stream::Record made the event. It never changes, may
// outlive the stream, and is thread-safe. A default-constructed event is done.
class PADDLE_LITE_API Event {
 public:
  Event() = default;

  // Never blocks.
  bool IsDone() const;
  // Blocks the host until the event is done.
  void Wait() const;

 private:
  friend class Stream;

  std::shared_ptr<Timeline> timeline_;
  std::uint64_t ticket_ = 0;
};

// A queue of work that runs in order. Copies of a Stream are the same stream, and are thread-safe.
// A host place's stream runs its work at once and refuses device operands.
class PADDLE_LITE_API Stream {
 public:
  // A new stream. On CUDA it does not order with the legacy default stream.
  explicit Stream(Place place);

  // Uses the application's cudaStream_t, which must stay valid until the last copy of the result is
  // gone. Null is the legacy default stream. Keep the result while you use the stream: once it is
  // gone, the only way to wait for work declared on it is to wait for the whole device.
  static Stream Borrow(Place place, CUstream_st* handle);

  // There is no empty Stream: moving copies.
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  Place place() const { return place_; }
  // The cudaStream_t, for the application's own kernels. Null on a host place. Unless it is
  // borrowed, it ends with the last copy of this object.
  CUstream_st* native_handle() const;

  Event Record() const;
  // Holds back later work on this stream until `event` is done. On a host place, that blocks.
  void WaitFor(const Event& event) const;
  // Blocks the host until the work queued so far is done. Like Event::Wait, it throws, once, if a
  // collective has failed that this thread queued or whose output the stream uses.
  void Wait() const;

  bool operator==(const Stream& other) const;

 private:
  friend struct StreamAccess;
  struct Owner;

  Stream(Place place, std::shared_ptr<Timeline> timeline);

  Place place_;
  std::shared_ptr<const Owner> owner_;
};

}  // namespace paddle_lite
