#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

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
  // Owns nothing, as one of zero bytes on the CPU.
  Allocation() noexcept : fields_{} {}
  Allocation(Allocation&& other) noexcept : fields_(other.fields_) { other.Clear(); }
  Allocation& operator=(Allocation&& other) noexcept {
    Allocation taken(std::move(other));
    std::swap(fields_, taken.fields_);
    return *this;
  }
  // Never waits for a stream.
  ~Allocation() {
    if (fields_.block != nullptr)
      Free(fields_.block, fields_.ptr, static_cast<int>(fields_.pool), fields_.size_class);
  }

  // Null for zero bytes, and after a move.
  void* ptr() const { return fields_.ptr; }
  // The bytes asked for.
  std::size_t size() const { return fields_.size; }
  Place place() const {
    if (fields_.pool >= 2) return CUDAPlace(static_cast<int>(fields_.pool) - 2);
    return fields_.pool == 0 ? Place(CPUPlace()) : CUDAPinnedPlace();
  }

  // Keeps the block from reuse until `stream` has done the work that it holds when the block is
  // freed. It orders nothing, and is not thread-safe on one Allocation.
  void DeclareUse(const Stream& stream) const;

 private:
  friend struct AllocationAccess;

  // Three words, as a program may hold millions.
  struct Fields {
    void* ptr;
    std::size_t size : 48;
    std::size_t pool : 8;  // The CPU, pinned memory, then each device.
    // Set while the block can go to a thread's cache unread, which spares a free a cache miss.
    mutable std::uint8_t size_class;
    // Beside `ptr`, compilers would copy both in one load, which stalls on a cache's two stores.
    Block* block;
  };

  explicit Allocation(const Fields& fields) : fields_(fields) {}
  void Clear() {
    fields_.ptr = fields_.block = nullptr;
    fields_.size = 0;
  }
  static void Free(Block* block, void* ptr, int pool, std::uint8_t size_class) noexcept;

  Fields fields_;
};

// Uninitialised memory, on the stream of the place's context or on `stream`. Host memory can be
// touched at once. Throws kResourceExhausted when the place's limit or the system has no room,
// and kPreconditionNotMet if the stream is being captured, unless by Graph::Capture. Thread-safe.
PADDLE_LITE_API Allocation Alloc(Place place, std::size_t bytes);
PADDLE_LITE_API Allocation Alloc(Place place, std::size_t bytes, const Stream& stream);

}  // namespace paddle_lite::memory
