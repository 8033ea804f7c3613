#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

inline constexpr std::size_t kDeviceGranule = 256;

// Where a pool gets memory that comes and goes whole: a chunk, or a block of its own. The pool
// makes one call at a time, apart from Classify.
class SystemAllocator {
 public:
  virtual ~SystemAllocator() = default;

  // Returns null if the system has no room, and throws for any other failure.
  virtual std::byte* Allocate(std::size_t bytes) = 0;
  virtual void Free(Region region) noexcept = 0;

  // Sizes are multiples of this.
  virtual std::size_t granule() const;

  // Says what the reserved bytes are made of.
  virtual void Classify(Stats& /*stats*/) const {}
  // A sentence on why Allocate returned null.
  virtual std::string ExplainRefusal() const;
};

// malloc, whose bounds memory checkers know.
std::unique_ptr<SystemAllocator> MakeHeapAllocator();
// cudaHostAlloc, mlock or pageable memory, as --pinned_memory_backend says for each region.
std::unique_ptr<SystemAllocator> MakePinnedAllocator();
std::unique_ptr<SystemAllocator> MakeCudaAllocator(int device);

// Whether `ulimit -v` makes reserved addresses the application's loss.
bool AddressSpaceIsLimited();
std::string ExplainHostRefusal();
std::string ExplainDeviceRefusal(std::string_view call, int device);

// What the pinned pool would try first: "cuda", "mlock" or "pageable".
std::string PinnedBackendName();
// "`ulimit -l` is 8 MiB".
std::string DescribeLockLimit();

}  // namespace paddle_lite::memory
