// Tensors of any places and strides as dense bytes on the host, a bounded part at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "framework/tensor/tensor.h"
#include "platform/internal.h"

namespace paddle_lite::io {

// Large enough that the system calls cost little beside the bytes.
inline constexpr std::size_t kGatherBytes = 4 * kMiB;

// One thread's buffer, which starts on a sector.
class GatherBuffer {
 public:
  // `bytes` is at most kGatherBytes. For `tensors` on a device it is pinned, if that pool has room.
  GatherBuffer(std::size_t bytes, std::span<const Tensor> tensors);

  void Put(std::size_t at, std::span<const std::byte> bytes);
  // Bytes `begin` up to `end` of the tensor in row-major order. All three are on whole elements.
  // From a device, the copy is only queued.
  void Put(std::size_t at, const Tensor& tensor, std::size_t begin, std::size_t end);
  // Waits for the copies.
  const std::byte* Wait() const;

 private:
  void CopyView(std::size_t at, const Tensor& view);
  void CopyElements(std::size_t at, const Tensor& tensor, std::int64_t begin, std::int64_t end);

  Tensor bytes_;
  std::byte* data_;
  std::map<int, Stream> streams_;  // By device.
};

// Of the elements in row-major order, and so the same for any place and strides.
std::uint64_t ChecksumOf(const Tensor& tensor);

}  // namespace paddle_lite::io
