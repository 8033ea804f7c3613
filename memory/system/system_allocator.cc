#include "memory/system/system_allocator.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

// The address space reserved at a time. It is free, unless `ulimit -v` makes it the application's
// loss.
constexpr std::size_t kRange = 64 * kGiB;
constexpr std::size_t kRangeUnderUlimit = 64 * kMiB;

bool AddressSpaceIsLimited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

class CpuAllocator final : public SystemAllocator {
 public:
  ~CpuAllocator() override { UnmapPages(headroom_); }

  std::byte* Allocate(std::size_t bytes) override {
    if (bytes > headroom_.size && !Reserve(bytes)) return nullptr;
    std::byte* start = headroom_.ptr;
    if (!CommitPages({start, bytes})) return nullptr;
    headroom_ = {start + bytes, headroom_.size - bytes};
    return start;
  }
  std::byte* AllocateApart(std::size_t bytes) override { return MapPages(bytes); }
  void Free(Region region) noexcept override { UnmapPages(region); }

  bool one_range() const override { return true; }
  Region Headroom() const override { return headroom_; }
  void Classify(Stats& stats) const override { stats.pageable = stats.reserved; }

 private:
  bool Reserve(std::size_t bytes) {
    UnmapPages(headroom_);
    const std::size_t roomy = AddressSpaceIsLimited() ? kRangeUnderUlimit : kRange;
    for (const std::size_t size : {std::max(bytes, roomy), bytes}) {
      headroom_ = {ReservePages(size), size};
      if (headroom_.ptr != nullptr) return true;
    }
    headroom_ = {};
    return false;
  }

  Region headroom_;
};

class HeapAllocator final : public SystemAllocator {
 public:
  std::byte* Allocate(std::size_t bytes) override {
    void* pointer = nullptr;
    return posix_memalign(&pointer, 64, bytes) == 0 ? static_cast<std::byte*>(pointer) : nullptr;
  }
  void Free(Region region) noexcept override { std::free(region.ptr); }
  std::size_t granule() const override { return 1; }
};

class CudaAllocator final : public SystemAllocator {
 public:
  explicit CudaAllocator(int device) : device_(device) {}

  std::byte* Allocate(std::size_t bytes) override {
    return static_cast<std::byte*>(cuda::Malloc(device_, bytes));
  }
  void Free(Region region) noexcept override { cuda::Free(device_, region.ptr); }
  std::size_t granule() const override { return kDeviceGranule; }

  std::string ExplainRefusal() const override {
    return StrCat("cudaMalloc refused: the device has ", FormatBytes(cuda::FreeMemory(device_)),
                  " free, and other libraries or processes hold what this pool does not.");
  }

 private:
  int device_;
};

}  // namespace

std::size_t SystemAllocator::granule() const { return PageSize(); }

std::string SystemAllocator::ExplainRefusal() const {
  return AddressSpaceIsLimited() ? "The system refused the memory; see `ulimit -v`."
                                 : "The system refused the memory.";
}

std::unique_ptr<SystemAllocator> MakeCpuAllocator() { return std::make_unique<CpuAllocator>(); }

std::unique_ptr<SystemAllocator> MakeHeapAllocator() { return std::make_unique<HeapAllocator>(); }

std::unique_ptr<SystemAllocator> MakeCudaAllocator(int device) {
  return std::make_unique<CudaAllocator>(device);
}

}  // namespace paddle_lite::memory
