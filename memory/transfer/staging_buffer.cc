#include "memory/transfer/staging_buffer.h"

#include <utility>

#include "memory/pool/allocation_access.h"
#include "memory/transfer/copy_table.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

std::optional<StagingBuffer> StagingBuffer::TryMake(std::size_t slots, std::size_t slot_bytes,
                                                    const Stream& stream) {
  // With smaller slots, waiting for each would cost more than staging gains.
  constexpr std::size_t kLeastSlot = 64 * kKiB;
  for (;; slot_bytes /= 2) {
    slot_bytes = RoundUp(slot_bytes, 256);
    if (std::optional<Allocation> memory = TryAlloc(CUDAPinnedPlace(), slots * slot_bytes)) {
      return StagingBuffer(std::move(*memory), slots, slot_bytes, stream);
    }
    if (slot_bytes / 2 < kLeastSlot) return std::nullopt;
  }
}

StagingBuffer::StagingBuffer(Allocation memory, std::size_t slots, std::size_t slot_bytes,
                             const Stream& stream)
    : stream_(stream), memory_(std::move(memory)), slot_bytes_(slot_bytes), busy_until_(slots, 0) {
  UsesOf(memory_)->reserve(1);
}

StagingBuffer::~StagingBuffer() {
  for (const Ticket ticket : busy_until_) {
    if (ticket != 0) AddUse(memory_, {TimelineOf(stream_), ticket});
  }
}

std::byte* StagingBuffer::Acquire(std::size_t slot) {
  TimelineOf(stream_)->Wait(busy_until_[slot % slots()]);
  ThrowIfPointerFailed();
  return Memory(slot);
}

void StagingBuffer::Upload(std::size_t slot, Place dst_place, void* dst, std::size_t bytes) {
  Queue(slot, {dst_place, static_cast<std::byte*>(dst), CUDAPinnedPlace(), Memory(slot), bytes});
}

void StagingBuffer::Download(std::size_t slot, Place src_place, const void* src,
                             std::size_t bytes) {
  Queue(slot,
        {CUDAPinnedPlace(), Memory(slot), src_place, static_cast<const std::byte*>(src), bytes});
}

void StagingBuffer::Queue(std::size_t slot, const Transfer& transfer) {
  Ticket& busy_until = busy_until_[slot % slots()];
  busy_until = kOpenTicket;  // It stays so if a call below throws.
  QueueTransfer(transfer, stream_);
  busy_until = TimelineOf(stream_)->Mark();
}

std::byte* StagingBuffer::Memory(std::size_t slot) const {
  return static_cast<std::byte*>(memory_.ptr()) + slot % slots() * slot_bytes_;
}

}  // namespace paddle_lite::memory
