#include "framework/distributed/cuda_ipc/mapped_buffer.h"

#include <utility>

namespace paddle_lite::distributed {
namespace {

struct PostponedMapping final : PostponedCudaFree {
  std::unique_ptr<cuda::SharedMapping> mapping;
};

}  // namespace

std::shared_ptr<cuda::SharedMapping> FreedWhenSafe(std::unique_ptr<cuda::SharedMapping> mapping) {
  if (mapping == nullptr) return nullptr;
  const std::shared_ptr<PostponedMapping> owner(new PostponedMapping, [](PostponedMapping* ended) {
    PostponedCudaFree::Add(std::unique_ptr<PostponedMapping>(ended));
  });
  owner->mapping = std::move(mapping);
  return {owner, owner->mapping.get()};
}

bool ShouldMapBuffer(int device) {
  RefreshFlags();
  return FlagText(Flag::kGpuBackend) != "malloc" && !IsWaitingForSignal() &&
         cuda::CanShareMappings(device, cuda::kIpcGranule);
}

std::shared_ptr<cuda::SharedMapping> TryMapBuffer(int device, std::size_t bytes) {
  const std::size_t whole = RoundUp(bytes, cuda::kIpcGranule);
  if (!IsWaitingForRanks()) PostponedCudaFree::RunAll();
  std::unique_ptr<cuda::SharedMapping> mapping = cuda::SharedMapping::TryAllocate(device, whole);
  if (mapping == nullptr && PostponedCudaFree::RunAll()) {
    mapping = cuda::SharedMapping::TryAllocate(device, whole);
  }
  return FreedWhenSafe(std::move(mapping));
}

std::shared_ptr<Storage> ImportBuffer(int device, const Descriptor& file, std::size_t whole,
                                      std::size_t offset, std::size_t bytes) {
  std::shared_ptr<cuda::SharedMapping> mapping =
      FreedWhenSafe(cuda::SharedMapping::Import(device, whole, file));
  mapping->Map();
  return std::make_shared<Storage>(CUDAPlace(device), mapping->data() + offset, bytes,
                                   [mapping]() mutable { mapping.reset(); });
}

}  // namespace paddle_lite::distributed
