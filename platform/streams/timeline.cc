#include "platform/streams/timeline.h"

#include <algorithm>
#include <array>
#include <map>
#include <new>
#include <utility>

#include "platform/base/fail.h"
#include "platform/base/lazy.h"
#include "platform/os/fork.h"
#include "platform/streams/capture.h"

namespace paddle_lite {
namespace {

// A stream that was given back may be borrowed again, and can then be waited for alone. So an
// application with up to this many streams, as PyTorch has for a device, keeps them apart.
constexpr int kMostBorrowedKeptApart = 64;

constinit std::atomic<int> borrowed_timelines{0};

}  // namespace

class Timeline::OwnedStream {
 public:
  explicit OwnedStream(int device) : ref_(cuda::CreateStream(device)) {}
  // CUDA lets the work that is queued there finish.
  ~OwnedStream() { cuda::DestroyStream(ref_); }
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;

  cuda::StreamRef ref() const { return ref_; }

 private:
  cuda::StreamRef ref_;
};

class Timeline::OwnedEvent {
 public:
  explicit OwnedEvent(int device) : ref_(cuda::CreateEvent(device)) {}
  ~OwnedEvent() { cuda::DestroyEvent(ref_); }
  OwnedEvent(const OwnedEvent&) = delete;
  OwnedEvent& operator=(const OwnedEvent&) = delete;

  cuda::EventRef ref() const { return ref_; }

 private:
  cuda::EventRef ref_;
};

Timeline::Timeline(int device)
    : owned_(true),
      owned_stream_(std::make_shared<OwnedStream>(device)),
      stream_(owned_stream_->ref()) {}

Timeline::Timeline(cuda::StreamRef borrowed, std::uint64_t id)
    : owned_(false), stream_(borrowed), id_(id) {
  ++borrowed_timelines;
}

std::shared_ptr<Timeline> Timeline::Borrow(cuda::StreamRef stream) {
  struct Known {
    std::map<std::pair<int, CUstream_st*>, std::weak_ptr<Timeline>> streams;
    std::array<std::shared_ptr<Timeline>, cuda::kMaxDevices> whole_devices;
  };
  static constinit Lazy<Known> lazy;
  Known& known = lazy.Get([] { return new Known; });
  const std::optional<std::uint64_t> id = cuda::IdentifyBorrowed(stream);

  // Declared first, since the end of a timeline calls CUDA and may log.
  std::shared_ptr<Timeline> earlier;
  std::unique_lock registry(ProcessMutex(ProcessLock::kLeaf));
  std::shared_ptr<Timeline>& whole_device = known.whole_devices[stream.device];
  if (whole_device == nullptr) {
    whole_device = std::make_shared<Timeline>(cuda::StreamRef{stream.device}, 0);
    whole_device->closed_ = true;
  }
  std::erase_if(known.streams, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Timeline>& entry = known.streams[{stream.device, stream.handle}];
  earlier = entry.lock();
  const bool same = earlier != nullptr && id.value_or(earlier->id_) == earlier->id_;
  std::shared_ptr<Timeline> timeline =
      same ? earlier : std::make_shared<Timeline>(stream, id.value_or(0));
  if (!same) timeline->whole_device_ = whole_device;
  entry = timeline;
  registry.unlock();

  const std::lock_guard lock(timeline->mutex_);
  ++timeline->borrowers_;
  timeline->closed_ = false;
  return timeline;
}

Timeline::~Timeline() {
  if (!owned_) --borrowed_timelines;
}

Ticket Timeline::Mark() {
  const std::lock_guard lock(mutex_);
  if (closed_ || in_our_capture_) return Now();
  RefuseCapture();
  return AddMarker().ticket;
}

bool Timeline::IsDone(Ticket ticket) {
  ticket = Resolve(ticket);
  if (ticket <= completed_) return true;
  if (cuda::LostToFork()) return false;
  const std::lock_guard lock(mutex_);
  if (FindMarker(ticket) != nullptr) {
    DropFinishedMarkers();
  } else if (!closed_ && !cuda::IsCapturing(stream_)) {
    const Ticket now = next_++;
    // A busy stream may never be seen idle, so leave an event for the next call to ask.
    if (cuda::IsIdle(stream_)) {
      Complete(now);
    } else {
      AddMarker();
    }
  }
  return ticket <= completed_;
}

bool Timeline::CanPoll(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  return ticket <= completed_ || FindMarker(ticket) != nullptr ||
         (!closed_ && !cuda::IsCapturing(stream_));
}

void Timeline::Wait(Ticket ticket) {
  ticket = Resolve(ticket);
  try {
    WaitOnce(ticket);
  } catch (const Error&) {
    WaitOnce(ticket);
    throw;  // It may be the only report of an error in the work.
  } catch (const std::bad_alloc&) {
    // There was no memory for an event's record.
    const Ticket now = next_++;
    BetweenCaptures([&] { cuda::SynchronizeDevice(stream_.device); });
    Complete(now);
  }
}

void Timeline::WaitOnce(Ticket ticket) {
  if (ticket <= completed_) return;
  cuda::RequireDevice(stream_.device);
  std::unique_lock lock(mutex_);
  if (ticket <= completed_) return;
  // A wait for the stream itself would end a capture of it.
  if (CaptureGate::Pass pass;
      owned_stream_ != nullptr && FindMarker(ticket) == nullptr && pass.TryEnter(capture_gate_)) {
    const std::shared_ptr<OwnedStream> kept = owned_stream_;  // Another thread may close it.
    lock.unlock();
    RefuseCapture();
    const Ticket now = next_++;
    cuda::Synchronize(stream_);
    Complete(now);
    return;
  }
  const Marker marker = Cover(ticket);
  lock.unlock();
  if (marker.event) {
    cuda::Synchronize(marker.event->ref());
  } else {
    BetweenCaptures([&] { cuda::SynchronizeDevice(stream_.device); });
  }
  Complete(marker.ticket);
}

void Timeline::WaitFor(Timeline& other, Ticket ticket) {
  ticket = other.Resolve(ticket);
  if (&other == this || ticket <= other.completed_) return;
  RefuseWhileCapturing("A wait for another stream");
  const Queueing queueing(*this);
  std::unique_lock lock(other.mutex_);
  other.DropFinishedMarkers();
  if (ticket <= other.completed_) return;
  const Marker marker = other.Cover(ticket);
  lock.unlock();
  if (marker.event) {
    cuda::QueueWait(stream_, marker.event->ref());
  } else {
    other.Wait(ticket);
  }
}

void Timeline::RefuseCapture() const {
  if (!cuda::IsCapturing(stream_)) return;
  Fail(ErrorCode::kPreconditionNotMet, "A stream on cuda:", stream_.device,
       " is being captured into a CUDA graph, so paddle_lite cannot order work with it. The "
       "capture is intact. Make this call before the capture or after it.");
}

void Timeline::BeginCapture() {
  const std::lock_guard lock(mutex_);
  RefuseCapture();
  AddMarker();
  cuda::BeginCapture(stream_);
  markers_.back().ticket = Now();
  in_our_capture_ = true;
}

cuda::GraphRef Timeline::EndCapture() {
  std::unique_lock lock(mutex_);
  in_our_capture_ = false;
  ++next_;
  const cuda::CapturedWork work = cuda::EndCapture(stream_);
  lock.unlock();
  return cuda::Instantiate(work);
}

void Timeline::AbandonCapture() noexcept {
  if (cuda::LostToFork()) return;
  const std::lock_guard lock(mutex_);
  in_our_capture_ = false;
  ++next_;
  cuda::AbandonCapture(stream_);
}

void Timeline::Close() noexcept {
  if (cuda::LostToFork()) return;
  const std::lock_guard lock(mutex_);
  if (!owned_ && --borrowers_ > 0) return;
  try {
    if (owned_) return CloseOwned();
    covered_at_close_ = Cover(Now()).ticket;
  } catch (const std::exception&) {
    // Our own stream then lasts as long as its timeline. For a borrowed one, whoever waits falls
    // back on the whole device.
  }
  // The legacy default stream is never destroyed.
  closed_ = !owned_ && stream_.handle != nullptr;
}

// Nothing more can be queued, so the stream's end stands for every ticket, even an open one.
void Timeline::CloseOwned() {
  if (cuda::IsGone() || cuda::IsCapturing(stream_)) return;
  if (cuda::IsIdle(stream_)) {
    Complete(kOpenTicket);
    markers_.clear();
  } else {
    AddMarker();
    markers_.back().ticket = kOpenTicket;
  }
  spare_.reset();
  owned_stream_.reset();
  closed_ = true;
}

std::shared_ptr<Timeline> Timeline::WholeDeviceTimeline(Ticket ticket) const noexcept {
  const bool unknowable =
      given_back() && Resolve(ticket) > std::max<Ticket>(covered_at_close_, completed_);
  return unknowable && borrowed_timelines > kMostBorrowedKeptApart ? whole_device_ : nullptr;
}

void StreamPoint::FallBackToWholeDevice() noexcept {
  std::shared_ptr<Timeline> whole_device = timeline->WholeDeviceTimeline(ticket);
  if (whole_device == nullptr) return;
  if (ticket != kOpenTicket) ticket = whole_device->Now();
  timeline = std::move(whole_device);
}

const Timeline::Marker* Timeline::FindMarker(Ticket ticket) const {
  const auto found = std::partition_point(markers_.begin(), markers_.end(),
                                          [&](const Marker& m) { return m.ticket < ticket; });
  return found == markers_.end() ? nullptr : &*found;
}

const Timeline::Marker& Timeline::AddMarker() {
  DropFinishedMarkers();
  std::shared_ptr<OwnedEvent> event =
      spare_ ? std::move(spare_) : std::make_shared<OwnedEvent>(stream_.device);
  // The counter moves first, so whoever holds this ticket queued their work before the event.
  const Ticket ticket = next_++;
  cuda::Record(event->ref(), stream_);
  return markers_.emplace_back(Marker{ticket, std::move(event)});
}

void Timeline::DropFinishedMarkers() {
  while (!markers_.empty()) {
    Marker& oldest = markers_.front();
    if (oldest.ticket > completed_ && !cuda::IsDone(oldest.event->ref())) return;
    Complete(oldest.ticket);
    if (oldest.event.use_count() == 1) spare_ = std::move(oldest.event);
    markers_.pop_front();
  }
}

Timeline::Marker Timeline::Cover(Ticket ticket) {
  if (const Marker* marker = FindMarker(ticket)) return *marker;
  if (closed_) return {next_++, nullptr};
  RefuseCapture();
  return AddMarker();
}

void Timeline::Complete(Ticket ticket) {
  Ticket known = completed_;
  while (known < ticket && !completed_.compare_exchange_weak(known, ticket)) {
  }
}

}  // namespace paddle_lite
