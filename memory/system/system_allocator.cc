#include "memory/system/system_allocator.h"

#include <sys/resource.h>

#include <cstdlib>

#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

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
    return ExplainDeviceRefusal("cudaMalloc", device_);
  }

 private:
  int device_;
};

}  // namespace

std::size_t SystemAllocator::granule() const { return PageSize(); }

std::string SystemAllocator::ExplainRefusal() const { return ExplainHostRefusal(); }

bool AddressSpaceIsLimited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

std::string ExplainHostRefusal() {
  return AddressSpaceIsLimited() ? "The system refused the memory; see `ulimit -v`."
                                 : "The system refused the memory.";
}

std::string ExplainDeviceRefusal(std::string_view call, int device) {
  return StrCat(call, " refused: the device has ", FormatBytes(cuda::FreeMemory(device)),
                " free, and other libraries or processes hold what this pool does not.");
}

std::unique_ptr<SystemAllocator> MakeHeapAllocator() { return std::make_unique<HeapAllocator>(); }

std::unique_ptr<SystemAllocator> MakeCudaAllocator(int device) {
  return std::make_unique<CudaAllocator>(device);
}

}  // namespace paddle_lite::memory
