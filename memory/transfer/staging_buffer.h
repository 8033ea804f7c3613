#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "memory/allocation.h"
#include "platform/internal.h"
#include "platform/stream.h"

namespace paddle_lite::memory {

struct Transfer;

// Equal slots of pinned memory through which a transfer passes, so that the host fills or empties
// one while `stream` copies another. It counts against the pinned limit, and is freed in the
// stream's order. Different threads may work on different slots.
class StagingBuffer {
 public:
  // Slots of `slot_bytes`, or smaller ones if the pinned pool is tight, or nothing if it has no
  // room. It neither waits for room nor asks the out-of-memory callback.
  static std::optional<StagingBuffer> TryMake(std::size_t slots, std::size_t slot_bytes,
                                              const Stream& stream);

  StagingBuffer(StagingBuffer&&) = default;
  ~StagingBuffer();

  std::size_t slots() const { return busy_until_.size(); }
  std::size_t slot_bytes() const { return slot_bytes_; }

  // Waits for the slot's last copy and returns its memory. Slot numbers wrap around.
  std::byte* Acquire(std::size_t slot);

  // Each queues a copy between the start of the slot and a device.
  void Upload(std::size_t slot, Place dst_place, void* dst, std::size_t bytes);
  void Download(std::size_t slot, Place src_place, const void* src, std::size_t bytes);

 private:
  StagingBuffer(Allocation memory, std::size_t slots, std::size_t slot_bytes, const Stream& stream);
  void Queue(std::size_t slot, const Transfer& transfer);
  std::byte* Memory(std::size_t slot) const;

  Stream stream_;
  Allocation memory_;
  std::size_t slot_bytes_;
  std::vector<Ticket> busy_until_;
};

}  // namespace paddle_lite::memory
