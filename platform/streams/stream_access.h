// The library's own view into a Stream.
#pragma once

#include <memory>
#include <utility>

#include "platform/stream.h"
#include "platform/streams/timeline.h"

namespace paddle_lite {

// Shared by the copies of a CUDA Stream, and by nothing else.
struct Stream::Owner {
  explicit Owner(std::shared_ptr<Timeline> shared) : timeline(std::move(shared)) {}
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() { timeline->Close(); }

  std::shared_ptr<Timeline> timeline;
};

struct StreamAccess {
  static const std::shared_ptr<Timeline>& TimelineOf(const Stream& stream) {
    return stream.owner_->timeline;
  }
};

inline bool IsHostStream(const Stream& stream) { return !is_gpu_place(stream.place()); }

// Only a CUDA stream has one.
inline const std::shared_ptr<Timeline>& TimelineOf(const Stream& stream) {
  return StreamAccess::TimelineOf(stream);
}

// The stream of the place's context.
const Stream& DefaultStream(Place place);

// Stream::Wait for the library's own work, which other work's failures do not concern.
void WaitForStream(const Stream& stream);

// Throws unless `stream` can work on memory at `place`.
void CheckStreamReaches(const Stream& stream, Place place);

}  // namespace paddle_lite
