#include "memory/resource.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <utility>

#include "memory/allocation.h"
#include "memory/pool/arena_choice.h"
#include "memory/pool/thread_cache.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

// A free gives only an address and a size, so each block holds its own Allocation. That lies after
// the caller's bytes, where it costs no padding for their alignment.
class PoolResource final : public std::pmr::memory_resource {
 public:
  explicit PoolResource(Place place) : place_(place) {}

 private:
  static Allocation* OwnerOf(void* start, std::size_t bytes) {
    void* owner = static_cast<std::byte*>(start) + RoundUp(bytes, alignof(Allocation));
    return static_cast<Allocation*>(owner);
  }

  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    if (!std::has_single_bit(alignment)) {
      Fail(ErrorCode::kInvalidArgument, "The memory resource of ", place_,
           " was asked for an alignment of ", alignment, ". Use a power of two.");
    }
    // No pool has this much, and below it the sum cannot overflow.
    constexpr std::size_t kBeyondAnyPool = std::size_t{1} << 62;
    const std::size_t padding = std::max(alignment, kHostAlignment) - kHostAlignment;
    const std::size_t needed =
        bytes >= kBeyondAnyPool
            ? bytes
            : padding + RoundUp(bytes, alignof(Allocation)) + sizeof(Allocation);
    // An arena that sleeps may drop its contents, and with them the Allocation.
    const OutsideArenas outside;
    Allocation block = Alloc(place_, needed);
    auto* first = static_cast<std::byte*>(block.ptr());
    void* start = first + (RoundUp(Address(first), alignment) - Address(first));
    std::construct_at(OwnerOf(start, bytes), std::move(block));
    return start;
  }

  void do_deallocate(void* start, std::size_t bytes, std::size_t /*alignment*/) override {
    // Moved out first, since another thread may have the block as soon as it is freed.
    const Allocation block = std::move(*OwnerOf(start, bytes));
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  const Place place_;
};

}  // namespace

std::pmr::memory_resource* Resource(Place place) {
  if (is_gpu_place(place)) {
    Fail(ErrorCode::kInvalidArgument, "There is no memory resource for ", place,
         ": a std::pmr container touches its elements from the CPU, which cannot reach a device's "
         "memory. Use CPUPlace() or CUDAPinnedPlace(), or memory::Alloc for a device.");
  }
  static constinit std::array<Lazy<PoolResource>, 2> resources;
  return &resources[SlotOf(place)].Get([&] { return new PoolResource(place); });
}

}  // namespace paddle_lite::memory
