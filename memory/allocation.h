#pragma once

#include <cstddef>
#include <utility>
#include <cstdint>

#include "../platform/export.h"
#include "../platform/place.h"
#include "../platform/stream.h"

namespace paddle_lite::memory {

struct Block;

// Owns a block of a place's pool, aligned to 64 bytes on the host and 256 on a device. Unlike a
// Tensor it tracks nothing: it is valid in the order of the stream that it was allocated on and is
// freed in that order, and the caller orders and declares its use on other streams.
class PADDLE_LITE_API Allocation {
 public:
  Allocation(Allocation&& other) noexcept
      : ptr_(std::exchange(other.ptr_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        block_(std::exchange(other.block_, nullptr)),
        place_(other.place_),
 size_class_(other.size_class_) {}
  Allocation& operator=(Allocation&& other) noexcept {
    Allocation taken(std::move(other));
    std::swap(ptr_, taken.ptr_);
    std::swap(size_, taken.size_);
    std::swap(block_, taken.block_);
    place_ = taken.place_;
 size_class_ = taken.size_class_;
    return *this;
  }
  // Never waits for a stream.
  ~Allocation() {
    if (block_ != nullptr) Free(block_, ptr_, place_.kind(), size_class_); }

  // Null for zero bytes, and after a move.
  void* ptr() const { return ptr_; }
  // The bytes asked for.
  std::size_t size() const { return size_; }
  Place place() const { return place_; }

  // Keeps the block from reuse until `stream` has done the work that it holds when the block is
  // freed. It orders nothing, and is not thread-safe on one Allocation.
  void DeclareUse(const Stream& stream) const;

 private:
  friend struct AllocationAccess;

  static constexpr std::uint8_t kUncached = 0xFF;

  Allocation(void* ptr, std::size_t size, Block* block, Place place, std::uint8_t size_class)
      : ptr_(ptr), size_(size), block_(block), place_(place), size_class_(size_class) {}
  static void Free(Block* block, void* ptr, PlaceKind kind, std::uint8_t size_class) noexcept;

  void* ptr_;
  std::size_t size_;
  Block* block_;
  Place place_;
  // Set while the block can go to a thread's cache unread, which spares a free a cache miss.
  mutable std::uint8_t size_class_;
};

// Uninitialised memory, on the stream of the place's context or on `stream`. Host memory can be
// touched at once. Throws kResourceExhausted when the place's limit or the system has no room,
// and kPreconditionNotMet if the stream is being captured into a graph. Thread-safe.
PADDLE_LITE_API Allocation Alloc(Place place, std::size_t bytes);
PADDLE_LITE_API Allocation Alloc(Place place, std::size_t bytes, const Stream& stream);

}  // namespace paddle_lite::memory
