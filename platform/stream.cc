#include "platform/stream.h"

#include "platform/base/fail.h"
#include "platform/streams/capture.h"
#include "platform/streams/stream_access.h"
#include "platform/streams/work_outcome.h"

namespace paddle_lite {

bool Event::IsDone() const { return timeline_ == nullptr || timeline_->IsDone(ticket_); }

void Event::Wait() const {
  if (timeline_ == nullptr) return;
  RefuseWhileCapturing("A wait for an event");
  timeline_->Wait(ticket_);
  ThrowAfterHostWait(*timeline_);
}

Stream::Stream(Place place)
    : Stream(place, is_gpu_place(place) ? std::make_shared<Timeline>(place.device()) : nullptr) {}

Stream::Stream(Place place, std::shared_ptr<Timeline> timeline)
    : place_(place), owner_(timeline ? std::make_shared<Owner>(std::move(timeline)) : nullptr) {}

Stream Stream::Borrow(Place place, CUstream_st* handle) {
  if (!is_gpu_place(place)) {
    Fail(ErrorCode::kInvalidArgument, "A borrowed cudaStream_t needs its CUDA place, not ", place,
         ".");
  }
  return {place, Timeline::Borrow({place.device(), handle})};
}

bool Stream::operator==(const Stream& other) const {
  return place_ == other.place_ && (!owner_ || owner_->timeline == other.owner_->timeline);
}

CUstream_st* Stream::native_handle() const {
  return owner_ ? owner_->timeline->stream().handle : nullptr;
}

Event Stream::Record() const {
  Event event;
  if (owner_) {
    RefuseWhileCapturing("Recording an event");
    event.ticket_ = owner_->timeline->Mark();
    event.timeline_ = owner_->timeline;
  }
  return event;
}

void Stream::WaitFor(const Event& event) const {
  if (event.timeline_ == nullptr) return;
  RefuseWhileCapturing("A wait for an event");
  if (owner_) {
    owner_->timeline->WaitFor(*event.timeline_, event.ticket_);
  } else {
    event.Wait();
  }
}

void Stream::Wait() const {
  if (!owner_) return;
  RefuseWhileCapturing("A wait for a stream");
  owner_->timeline->Wait(owner_->timeline->Now());
  ThrowAfterHostWait(*owner_->timeline);
}

void WaitForStream(const Stream& stream) {
  if (IsHostStream(stream)) return;
  RefuseWhileCapturing("A wait for a stream");
  TimelineOf(stream)->Wait(TimelineOf(stream)->Now());
  ThrowIfPointerFailed();
}

void CheckStreamReaches(const Stream& stream, Place place) {
  if (!is_gpu_place(place)) return;
  cuda::RequireDevice(place.device());
  if (IsHostStream(stream)) {
    Fail(ErrorCode::kInvalidArgument, "A ", stream.place(), " stream cannot work on ", place,
         " memory. Pass a stream of ", place, ".");
  }
}

}  // namespace paddle_lite
