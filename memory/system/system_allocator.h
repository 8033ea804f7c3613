#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

inline constexpr std::size_t kDeviceGranule = 256;

// Where a pool gets its memory. The pool makes one call at a time, apart from Classify.
class SystemAllocator {
 public:
  virtual ~SystemAllocator() = default;

  // Returns null if the system has no room, and throws for any other failure.
  virtual std::byte* Allocate(std::size_t bytes) = 0;
  // The same, but outside the one range, if there is one.
  virtual std::byte* AllocateApart(std::size_t bytes) { return Allocate(bytes); }
  virtual void Free(Region region) noexcept = 0;

  // Sizes are multiples of this.
  virtual std::size_t granule() const;
  // Whether regions follow each other in one range, and can be freed in whole pages.
  virtual bool one_range() const { return false; }
  // In one range: where the next region starts, if it is no larger than this.
  virtual Region Headroom() const { return {}; }

  // Whether its addresses have no memory behind them. Such a pool ignores flags and sanitizers.
  virtual bool is_model() const { return false; }

  // Says what the reserved bytes are made of.
  virtual void Classify(Stats& /*stats*/) const {}
  // A sentence on why Allocate returned null.
  virtual std::string ExplainRefusal() const;
};

// Huge pages, committed in order within a reserved address range.
std::unique_ptr<SystemAllocator> MakeCpuAllocator();
// malloc, whose bounds memory checkers know.
std::unique_ptr<SystemAllocator> MakeHeapAllocator();
// cudaHostAlloc, mlock or pageable memory, as --pinned_memory_backend says for each region.
std::unique_ptr<SystemAllocator> MakePinnedAllocator();
std::unique_ptr<SystemAllocator> MakeCudaAllocator(int device);

// What the pinned pool would try first: "cuda", "mlock" or "pageable".
std::string PinnedBackendName();
// "`ulimit -l` is 8 MiB".
std::string DescribeLockLimit();

}  // namespace paddle_lite::memory
