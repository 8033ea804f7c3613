// The Sink of a device. Each thread reads into one of its two slots of pinned memory while the
// stream uploads the other.
#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <vector>

#include "framework/io/read/sink.h"
#include "framework/kernels/internal.h"
#include "framework/ops/internal.h"
#include "memory/copy.h"
#include "memory/internal.h"
#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

// With two slots a thread, a staging buffer takes at most 64 MiB.
constexpr std::size_t kLargestSlot = 4 * kMiB;
// Below this, queueing an upload costs more than its bytes.
constexpr std::size_t kSmallestSlot = 64 * kKiB;
constexpr std::size_t kMostUploadThreads = 8;

std::optional<memory::StagingBuffer> TryStaging(std::size_t threads, std::size_t slot_bytes,
                                                const Stream& stream) {
  auto for_all = memory::StagingBuffer::TryMake(2 * threads, slot_bytes, stream);
  return for_all || threads == 1 ? std::move(for_all)
                                 : memory::StagingBuffer::TryMake(2, slot_bytes, stream);
}

// If there is room to spare.
std::optional<memory::Allocation> TryDeviceBuffer(std::size_t bytes, const Stream& stream) {
  const memory::Stats stats = memory::GetStats(stream.place());
  if (stats.allocated + bytes > stats.limit) return std::nullopt;
  try {
    return memory::Alloc(stream.place(), bytes, stream);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    return std::nullopt;
  }
}

// Without gaps, and with the dimensions in the order that the destination has them.
Shape PackedLikeDestination(const Box& tile) {
  std::vector<int> order(tile.dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int dim) { return std::abs(tile.strides[dim]); });
  Shape strides = tile.strides;
  for (std::int64_t stride = 1; const int dim : order) {
    strides[dim] = stride;
    stride *= tile.dims[dim];
  }
  return strides;
}

class Uploader final : public Sink {
 public:
  Uploader(std::size_t threads, std::size_t slot_bytes, bool has_kernel_work, const Stream& stream)
      : stream_(stream),
        staging_(TryStaging(threads, slot_bytes, stream)),
        pageable_(staging_ ? 0 : slot_bytes),
        turns_(staging_ ? staging_->slots() / 2 : 1, 0) {
    if (has_kernel_work) device_buffer_ = TryDeviceBuffer(most_threads() * batch_bytes(), stream);
  }

  std::size_t most_threads() const override { return turns_.size(); }
  std::size_t batch_bytes() const override {
    return staging_ ? staging_->slot_bytes() : pageable_.size();
  }

  void ReadPieces(std::size_t thread, ByteSource& source, std::size_t offset,
                  std::span<iovec> pieces) override {
    Slot slot = Acquire(thread);
    std::size_t bytes = 0;
    for (const iovec& piece : pieces) bytes += piece.iov_len;
    source.Read(offset, slot.memory, bytes);
    const std::byte* next = slot.memory;
    for (const iovec& piece : pieces) {
      Send(slot, piece.iov_base, next, piece.iov_len);
      next += piece.iov_len;
    }
    Release(slot);
  }

  // The host packs the tile, and the narrower dtype crosses the bus. With no room on the device for
  // the rest of the work, the host does that too.
  void ReadTile(std::size_t thread, ByteSource& source, const Box& tile) override {
    Slot slot = Acquire(thread);
    Box packed = tile;
    packed.destination = slot.memory;
    packed.strides = PackedLikeDestination(tile);
    if (device_buffer_ && SizeOf(tile.from) < SizeOf(tile.to)) packed.to = tile.from;
    ReadBox(source, Simplify(packed));

    kernels::CopyPlan plan =
        kernels::PlanCopy(AsSpan(tile.dims), {tile.destination, tile.to, AsSpan(tile.strides)},
                          {slot.memory, packed.to, AsSpan(packed.strides)});
    if (!device_buffer_ || (plan.dense() && packed.to == tile.to)) {
      SendRuns(slot, plan);
      return Release(slot);
    }
    std::byte* const own = static_cast<std::byte*>(device_buffer_->ptr()) + thread * batch_bytes();
    Send(slot, own, slot.memory, tile.numel() * SizeOf(packed.to));
    Release(slot);
    plan.src = own + (static_cast<const std::byte*>(plan.src) - slot.memory);
    kernels::gpu::Copy(plan, stream_);
  }

 private:
  struct Slot {
    std::size_t number;
    std::byte* memory;
    iovec first = {};  // Where its first bytes go.
  };

  Slot Acquire(std::size_t thread) {
    if (!staging_) return {0, pageable_.data()};
    const std::size_t number = 2 * thread + turns_[thread]++ % 2;
    return {number, staging_->Acquire(number)};
  }

  // The slot's own upload waits for Release, so that its one event covers the others too.
  void Send(Slot& slot, void* to, const void* from, std::size_t bytes) {
    if (staging_ && from == slot.memory) {
      slot.first = {to, bytes};
      return;
    }
    const Place place = staging_ ? Place(CUDAPinnedPlace()) : Place(CPUPlace());
    memory::CopyAsync(stream_.place(), to, place, from, bytes, stream_);
  }

  void Release(const Slot& slot) {
    if (!staging_) return;
    staging_->Upload(slot.number, stream_.place(), slot.first.iov_base, slot.first.iov_len);
  }

  void SendRuns(Slot& slot, const kernels::CopyPlan& plan) {
    using kernels::cpu::Advance;
    const std::size_t width = SizeOf(plan.dst_dtype);
    const std::int64_t dst_step = plan.dst_strides[plan.rank - 1];
    const std::int64_t src_step = plan.src_strides[plan.rank - 1];
    const auto send_run = [&](const std::array<std::int64_t, 2>& at, std::int64_t count) {
      const std::int64_t together = dst_step == 1 && src_step == 1 ? count : 1;
      for (std::int64_t i = 0; i < count; i += together) {
        Send(slot, Advance(plan.dst, at[0] + i * dst_step, width),
             Advance(plan.src, at[1] + i * src_step, width), together * width);
      }
    };
    kernels::cpu::ForEachRun<2>(plan.rank, plan.dims, {plan.dst_strides, plan.src_strides}, 0,
                                plan.numel, send_run);
  }

  const Stream stream_;
  std::optional<memory::StagingBuffer> staging_;
  std::vector<std::byte> pageable_;  // If the pinned pool has no room.
  std::vector<std::size_t> turns_;
  std::optional<memory::Allocation>
      device_buffer_;  // Where each thread's tile waits for its kernel.
};

}  // namespace

std::unique_ptr<Sink> MakeUploader(std::size_t threads, std::size_t total, bool has_kernel_work,
                                   const Stream& stream) {
  threads = std::min(threads, kMostUploadThreads);
  // Few distinct sizes, so that the pinned pool reuses the staging buffer of one read for the next.
  const std::size_t slot_bytes =
      std::clamp(std::bit_ceil(total / (2 * threads)), kSmallestSlot, kLargestSlot);
  return std::make_unique<Uploader>(threads, slot_bytes, has_kernel_work, stream);
}

}  // namespace paddle_lite::io
