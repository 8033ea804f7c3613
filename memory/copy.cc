#include "memory/copy.h"

#include <cstring>

#include "memory/pool/allocation_access.h"
#include "memory/transfer/copy_table.h"
#include "memory/transfer/host_copy.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

// Throws for a copy that cannot be right. Returns whether there is anything to do.
bool Check(const Transfer& t) {
  for (const Place place : {t.dst_place, t.src_place}) {
    if (is_gpu_place(place)) cuda::RequireDevice(place.device());
  }
  if (t.bytes == 0) return false;
  const auto refuse = [&](const char* why) {
    Fail(ErrorCode::kInvalidArgument, "Cannot copy ", FormatBytes(t.bytes), " from ", t.src_place,
         " to ", t.dst_place, ": ", why);
  };
  if (t.dst == nullptr) refuse("the destination is null.");
  if (t.src == nullptr) refuse("the source is null.");
  if (t.bytes > PTRDIFF_MAX) refuse("the size looks like a negative number.");
  RefuseAsleep(t.dst_place, t.dst);
  RefuseAsleep(t.src_place, t.src);
  if (t.dst_place != t.src_place) return true;
  if (t.dst == t.src) return false;
  if (is_gpu_place(t.dst_place) &&
      ByteRange::Of(t.dst, t.bytes).Overlaps(ByteRange::Of(t.src, t.bytes))) {
    refuse("the ranges overlap. Go through a temporary block.");
  }
  return true;
}

Transfer MakeTransfer(Place dst_place, void* dst, Place src_place, const void* src,
                      std::size_t bytes, bool blocking) {
  return {dst_place, static_cast<std::byte*>(dst),
          src_place, static_cast<const std::byte*>(src),
          bytes,     blocking};
}

[[gnu::noinline]] void CopyChecked(Place dst_place, void* dst, Place src_place, const void* src,
                                   std::size_t bytes) {
  const Transfer transfer = MakeTransfer(dst_place, dst, src_place, src, bytes, true);
  if (!Check(transfer)) return;
  const nvtx::Range range("Copy ", src_place, " to ", dst_place);
  if (!is_gpu_place(dst_place) && !is_gpu_place(src_place)) return HostCopy(dst, src, bytes);
  RefuseWhileCapturing("A copy that waits");
  const Stream& stream = DefaultStream(is_gpu_place(dst_place) ? dst_place : src_place);
  if (is_gpu_place(src_place) && src_place != stream.place()) {
    Timeline& source = *TimelineOf(DefaultStream(src_place));
    TimelineOf(stream)->WaitFor(source, source.Now());
  }
  try {
    QueueTransfer(transfer, stream);
  } catch (...) {
    // For the pieces already queued: nothing tracks the caller's memory.
    WaitForStream(stream);
    throw;
  }
  WaitForStream(stream);
}

}  // namespace

void Copy(Place dst_place, void* dst, Place src_place, const void* src, std::size_t bytes) {
  // A small host copy takes tens of nanoseconds, so it goes straight through.
  if (!is_gpu_place(dst_place) && !is_gpu_place(src_place) && bytes < kLeastParallelCopy &&
      dst != nullptr && src != nullptr && !HasSleepers()) [[likely]] {
    std::memmove(dst, src, bytes);
    return;
  }
  CopyChecked(dst_place, dst, src_place, src, bytes);
}

void CopyAsync(Place dst_place, void* dst, Place src_place, const void* src, std::size_t bytes,
               const Stream& stream) {
  CheckStreamReaches(stream, dst_place);
  CheckStreamReaches(stream, src_place);
  if (IsHostStream(stream)) return Copy(dst_place, dst, src_place, src, bytes);
  const Transfer transfer = MakeTransfer(dst_place, dst, src_place, src, bytes, false);
  const nvtx::Range range("CopyAsync ", src_place, " to ", dst_place);
  if (Check(transfer)) QueueTransfer(transfer, stream);
}

}  // namespace paddle_lite::memory
