#include "framework/io/write/gather_buffer.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <optional>
#include <utility>

#include "framework/io/file/checksum.h"
#include "framework/io/file/direct_file.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "memory/internal.h"

namespace paddle_lite::io {
namespace {

bool IsOnDevice(const Tensor& tensor) { return is_gpu_place(tensor.place()); }

bool IsDenseOnHost(const Tensor& tensor) { return !IsOnDevice(tensor) && tensor.is_contiguous(); }

std::optional<Tensor> TryPinnedBuffer(std::size_t bytes) {
  std::optional<memory::Allocation> block = memory::TryAlloc(CUDAPinnedPlace(), bytes + kSector);
  if (!block) return std::nullopt;
  const std::size_t skipped = RoundUp(Address(block->ptr()), kSector) - Address(block->ptr());
  return TensorAccess::Make(std::make_shared<Storage>(std::move(*block)),
                            static_cast<std::int64_t>(skipped), {static_cast<std::int64_t>(bytes)},
                            {1}, DType::kUInt8);
}

// Of no pool, so that a save works when they are full.
Tensor PageableBuffer(std::size_t bytes) {
  const std::size_t size = RoundUp(bytes, PageSize());
  const std::shared_ptr<std::byte> pages(ReservePages(size), [size](std::byte* start) {
    if (start != nullptr) ReleasePages({start, size});
  });
  if (pages == nullptr || !CommitPages({pages.get(), size})) throw std::bad_alloc();
  return Wrap(pages.get(), {static_cast<std::int64_t>(bytes)}, DType::kUInt8, CPUPlace(),
              {.deleter = [pages](void*) {}});
}

Tensor MakeGatherBuffer(std::size_t bytes, std::span<const Tensor> tensors) {
  const std::optional<Tensor> pinned =
      std::ranges::any_of(tensors, IsOnDevice) ? TryPinnedBuffer(bytes) : std::nullopt;
  return pinned ? *pinned : PageableBuffer(bytes);
}

}  // namespace

GatherBuffer::GatherBuffer(std::size_t bytes, std::span<const Tensor> tensors)
    : bytes_(MakeGatherBuffer(bytes, tensors)),
      data_(static_cast<std::byte*>(bytes_.data<void>())) {}

void GatherBuffer::Put(std::size_t at, std::span<const std::byte> bytes) {
  std::memcpy(data_ + at, bytes.data(), bytes.size());
}

void GatherBuffer::Put(std::size_t at, const Tensor& tensor, std::size_t begin, std::size_t end) {
  if (IsDenseOnHost(tensor)) {
    const Operand source = Operand::Read(tensor);
    source.WaitOnHost();
    return Put(at, {source.data + begin, end - begin});
  }
  const std::size_t width = SizeOf(tensor.dtype());
  CopyElements(at, tensor.is_contiguous() ? tensor.Reshape({-1}) : tensor,
               static_cast<std::int64_t>(begin / width), static_cast<std::int64_t>(end / width));
}

// The rest of a row, then whole rows, then the start of another.
void GatherBuffer::CopyElements(std::size_t at, const Tensor& tensor, std::int64_t begin,
                                std::int64_t end) {
  if (end - begin == tensor.numel()) return CopyView(at, tensor);
  int dim = 0;
  while (tensor.dims()[dim] == 1) ++dim;
  const std::int64_t row = tensor.numel() / tensor.dims()[dim];
  while (begin < end) {
    const std::int64_t index = begin / row;
    const bool has_whole_rows = begin % row == 0 && end - begin >= row;
    const std::int64_t stop = has_whole_rows ? end / row * row : std::min(end, (index + 1) * row);
    CopyElements(at, tensor.Slice(index, DivideUp(stop, row), dim), begin - index * row,
                 stop - index * row);
    at += (stop - begin) * SizeOf(tensor.dtype());
    begin = stop;
  }
}

void GatherBuffer::CopyView(std::size_t at, const Tensor& view) {
  const Tensor into =
      TensorAccess::Make(TensorAccess::ShareStorage(bytes_),
                         TensorAccess::OffsetOf(bytes_) + static_cast<std::int64_t>(at),
                         view.dims(), ContiguousStrides(view.dims()), view.dtype());
  if (!IsOnDevice(view)) return into.CopyFrom(view);
  const Place place = view.place();
  into.CopyFromAsync(view, streams_.try_emplace(place.device(), place).first->second);
}

const std::byte* GatherBuffer::Wait() const {
  return static_cast<const std::byte*>(bytes_.data<const void>());
}

std::uint64_t ChecksumOf(const Tensor& tensor) {
  const Operand source = Operand::Read(tensor);
  std::optional<GatherBuffer> buffer;
  if (IsDenseOnHost(tensor)) {
    source.WaitOnHost();
  } else if (tensor.numel() > 0) {
    buffer.emplace(std::min(tensor.nbytes(), kGatherBytes), std::span(&tensor, 1));
  }
  std::uint64_t checksum = 0;
  for (std::size_t begin = 0; begin < tensor.nbytes(); begin += kGatherBytes) {
    const std::size_t end = std::min(begin + kGatherBytes, tensor.nbytes());
    if (buffer) buffer->Put(0, tensor, begin, end);
    checksum = Checksum(buffer ? buffer->Wait() : source.data + begin, end - begin, checksum);
  }
  return checksum;
}

}  // namespace paddle_lite::io
