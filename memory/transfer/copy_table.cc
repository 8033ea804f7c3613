// Note [Pageable memory]: cudaMemcpyAsync may touch pageable memory during the call or long after
// it, so no route leaves CUDA holding a pointer to any when it returns.
#include "memory/transfer/copy_table.h"

#include <algorithm>
#include <array>
#include <memory>
#include <tuple>

#include "memory/pool/pool_registry.h"
#include "memory/transfer/host_copy.h"
#include "memory/transfer/staging_buffer.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

constexpr std::size_t kSlotBytes = 4 * kMiB;
// Below this, a transfer that has to wait anyway is left to the driver's own staging.
constexpr std::size_t kLeastStaged = kMiB;

// Opens the pages on `place` to the stream's device and to the copy's other end. False if the
// stream's device cannot reach them.
bool OpenTo(Place place, Place other_end, const Stream& stream) {
  if (!is_gpu_place(place)) return true;
  if (is_gpu_place(other_end) && other_end != place) PoolOf(place).GrantAccess(other_end.device());
  return stream.place() == place || PoolOf(place).GrantAccess(stream.place().device());
}

void Direct(const Transfer& t, const Stream& stream) {
  const auto queue = [&](const Stream& on) {
    cuda::QueueCopy(TimelineOf(on)->stream(), t.dst_place, t.dst, t.src_place, t.src, t.bytes);
  };
  const bool reaches_dst = OpenTo(t.dst_place, t.src_place, stream);
  const bool reaches_src = OpenTo(t.src_place, t.dst_place, stream);
  // Where it has to, CUDA passes a copy between two devices through the host.
  const bool between_devices =
      is_gpu_place(t.dst_place) && is_gpu_place(t.src_place) && t.dst_place != t.src_place;
  if (between_devices || (reaches_dst && reaches_src)) return queue(stream);

  const Stream near(reaches_dst ? t.src_place : t.dst_place);
  Timeline& far = *TimelineOf(stream);
  TimelineOf(near)->WaitFor(far, far.Now());
  try {
    queue(near);
    far.WaitFor(*TimelineOf(near), TimelineOf(near)->Now());
  } catch (...) {
    WaitForStream(near);  // Nothing else knows of its work.
    throw;
  }
}

void DirectAndWait(const Transfer& t, const Stream& stream) {
  Direct(t, stream);
  WaitForStream(stream);
}

void WaitThenCopy(const Transfer& t, const Stream& stream) {
  WaitForStream(stream);
  HostCopy(t.dst, t.src, t.bytes);
}

// CUDA would do a copy between host buffers at once, out of the stream's order.
void CopyInHostFunction(const Transfer& t, const Stream& stream) {
  auto owned = std::make_unique<Transfer>(t);
  const auto run = [](void* argument) {
    const std::unique_ptr<Transfer> transfer(static_cast<Transfer*>(argument));
    const ThreadChoiceScope own(ThreadChoice::kOwnThreads);
    HostCopy(transfer->dst, transfer->src, transfer->bytes);
  };
  ThreadCount();  // A bad FLAGS_paddle_num_threads must throw here, not on CUDA's thread.
  cuda::QueueHostFunction(TimelineOf(stream)->stream(), run, owned.get());
  std::ignore = owned.release();
}

std::optional<StagingBuffer> StagingFor(const Transfer& t, const Stream& stream) {
  const std::size_t slots = t.bytes < kLeastStaged ? 1 : 2;
  return StagingBuffer::TryMake(slots, std::min(kSlotBytes, DivideUp(t.bytes, slots)), stream);
}

void StagedUpload(const Transfer& t, const Stream& stream) {
  auto staging = t.blocking && t.bytes < kLeastStaged ? std::nullopt : StagingFor(t, stream);
  if (!staging) return DirectAndWait(t, stream);
  const std::size_t step = staging->slot_bytes();
  for (std::size_t i = 0; i * step < t.bytes; ++i) {
    const std::size_t size = std::min(step, t.bytes - i * step);
    HostCopy(staging->Acquire(i), t.src + i * step, size);
    staging->Upload(i, t.dst_place, t.dst + i * step, size);
  }
}

void StagedDownload(const Transfer& t, const Stream& stream) {
  auto staging = t.bytes < kLeastStaged ? std::nullopt : StagingFor(t, stream);
  if (!staging) return DirectAndWait(t, stream);
  const std::size_t step = staging->slot_bytes();
  const std::size_t pieces = DivideUp(t.bytes, step);
  const auto size = [&](std::size_t i) { return std::min(step, t.bytes - i * step); };
  for (std::size_t i = 0; i <= pieces; ++i) {
    if (i < pieces) staging->Download(i, t.src_place, t.src + i * step, size(i));
    if (i > 0) HostCopy(t.dst + (i - 1) * step, staging->Acquire(i - 1), size(i - 1));
  }
}

using Route = void (*)(const Transfer&, const Stream&);

// A place's row and column in the table.
constexpr std::size_t IndexOf(Place place) {
  if (is_cpu_place(place)) return 0;
  return is_gpu_place(place) ? 1 : 2;
}

// By destination and then source.
constexpr std::array<std::array<Route, 3>, 3> kRoutes = {{
    // From: cpu    cuda            pinned
    {{WaitThenCopy, StagedDownload, WaitThenCopy}},  // To cpu
    {{StagedUpload, Direct, Direct}},                // To cuda
    {{WaitThenCopy, Direct, CopyInHostFunction}},    // To pinned
}};
static_assert(std::all_of(kRoutes.begin(), kRoutes.end(), [](const auto& row) {
  return row[0] != nullptr && row[1] != nullptr && row[2] != nullptr;
}));

// Memory from the mlock and pageable backends is pageable to CUDA.
bool IsFalselyPinned(Place place, const void* pointer, const Stream& stream) {
  return is_cuda_pinned_place(place) &&
         is_cpu_place(cuda::PlaceOf(stream.place().device(), pointer));
}

// The other routes have the host take part.
void CheckCapturable(const Transfer& t, const Stream& stream) {
  const auto is_direct = [&](Place place, const void* pointer) {
    return place == stream.place() ||
           (is_cuda_pinned_place(place) && !IsFalselyPinned(place, pointer, stream));
  };
  if (is_direct(t.dst_place, t.dst) && is_direct(t.src_place, t.src) &&
      (is_gpu_place(t.dst_place) || is_gpu_place(t.src_place))) {
    return;
  }
  FailAsNotCapturable(StrCat("A copy from ", t.src_place, " to ", t.dst_place),
                      StrCat("A graph copies within ", stream.place(),
                             ", and between there and memory that CUDA has pinned."));
}

}  // namespace

void QueueTransfer(Transfer transfer, const Stream& stream) {
  const Queueing queueing(*TimelineOf(stream));
  if (this_thread_captures != nullptr) CheckCapturable(transfer, stream);
  if (is_gpu_place(transfer.src_place) &&
      IsFalselyPinned(transfer.dst_place, transfer.dst, stream)) {
    return DirectAndWait(transfer, stream);
  }
  if (is_gpu_place(transfer.dst_place) &&
      IsFalselyPinned(transfer.src_place, transfer.src, stream)) {
    // Earlier work on the stream may write the source.
    WaitForStream(stream);
    return DirectAndWait(transfer, stream);
  }
  kRoutes[IndexOf(transfer.dst_place)][IndexOf(transfer.src_place)](transfer, stream);
}

}  // namespace paddle_lite::memory
