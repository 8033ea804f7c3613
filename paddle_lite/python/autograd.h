// Telling a framework's autograd of our writes, so that a backward pass through a tensor that it
// had saved raises. Everything here needs the GIL.
//
// Note [Versions]: a framework's tensor has a version, which its views and detach() share, and
// which DLPack does not carry. So while a framework's tensor and one of ours share memory, we keep
// a tensor with that version, and look it up by address after each write.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <span>

#include "platform/internal.h"

namespace paddle_lite::python {

// Whether `object` is a tensor of PyTorch or Paddle.
bool HasVersion(nanobind::handle object);

// Until the result is dropped, on any thread, a write to `range` raises the version of `tensor`.
std::shared_ptr<void> WatchWrites(ByteRange range, nanobind::handle tensor);

// Raises the versions of `tensors`, and of those that watch any of `ranges`.
void ReportWrites(std::span<const ByteRange> ranges, std::span<const nanobind::object> tensors);

}  // namespace paddle_lite::python
