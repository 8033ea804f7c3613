#include "framework/kernels/cuda/segments.h"

#include <algorithm>
#include <vector>

#include "framework/kernels/cuda/kernels.h"
#include "memory/copy.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::gpu {
namespace {

constexpr std::int64_t kPackBytes = 16;

std::int64_t Width(const Elements& tensor) {
  return static_cast<std::int64_t>(SizeOf(tensor.dtype));
}

bool IsAllPacks(const Elements& tensor) {
  const int last = tensor.rank - 1;
  std::int64_t multiples = tensor.dims[last];
  for (int d = 0; d < last; ++d) multiples |= tensor.strides[d];
  return tensor.strides[last] == 1 && multiples * Width(tensor) % kPackBytes == 0 &&
         Address(tensor.data) % kPackBytes == 0;
}

class SegmentTableBuilder {
 public:
  explicit SegmentTableBuilder(std::size_t tensors) { segments_.reserve(tensors); }

  void Add(const Elements& tensor, bool packed) {
    const std::int64_t width = Width(tensor);
    const std::int64_t unit = packed ? kPackBytes / width : 1;
    const int last = tensor.rank - 1;
    const auto step = [&](int d) -> std::uint64_t {
      return tensor.strides[d] * width * (d == last ? unit : 1);
    };
    const auto units = static_cast<std::uint64_t>(tensor.numel / unit);
    chunks_ += DivideUp<std::uint64_t>(units, kUnitsPerChunk);
    segments_.push_back({chunks_, static_cast<std::byte*>(tensor.data), units, step(0),
                         static_cast<std::uint32_t>(axes_.size()), static_cast<std::uint8_t>(last),
                         tensor.dtype, packed});
    for (int d = last; d > 0; --d) {
      const std::int64_t size = tensor.dims[d] / (d == last ? unit : 1);
      axes_.push_back({Divider<std::uint64_t>::By(size), step(d)});
    }
  }

  // Adds a dense tensor of more than two packs as its aligned middle and its two ends.
  void AddSplit(Elements tensor) {
    const std::int64_t width = Width(tensor);
    const std::int64_t head = static_cast<std::int64_t>(-Address(tensor.data) % kPackBytes) / width;
    const std::int64_t tail = (tensor.numel - head) % (kPackBytes / width);
    for (const std::int64_t count : {head, tensor.numel - head - tail, tail}) {
      tensor.numel = tensor.dims[0] = count;
      if (count > 0) Add(tensor, IsAllPacks(tensor));
      tensor.data = static_cast<std::byte*>(tensor.data) + count * width;
    }
  }

  // Adds a real tensor, in packs where it can.
  void AddPacked(const Elements& tensor) {
    if (tensor.dense() && tensor.numel > kUnitsPerChunk) {
      AddSplit(tensor);
    } else {
      Add(tensor, IsAllPacks(tensor));
    }
  }

  // Adds a complex tensor as real ones. It may have no dimension to spare for its two parts.
  void AddParts(Elements tensor) {
    const int last = tensor.rank - 1;
    const bool adjacent = tensor.strides[last] == 1;
    tensor.dtype = PartOf(tensor.dtype);
    for (int d = 0; d <= last; ++d) tensor.strides[d] *= 2;
    if (adjacent) {
      tensor.strides[last] = 1;
      tensor.dims[last] *= 2;
      tensor.numel *= 2;
      return AddPacked(tensor);
    }
    Add(tensor, /*packed=*/false);
    tensor.data = static_cast<std::byte*>(tensor.data) + Width(tensor);
    Add(tensor, /*packed=*/false);
  }

  SegmentWork Finish(const Stream& stream) const {
    SegmentWork work;
    SegmentTable& table = work.table;
    const auto wanted = static_cast<std::int64_t>(DivideUp<std::uint64_t>(chunks_, kWarps));
    table.chunks = chunks_;
    table.chunks_per_block = DivideUp<std::uint64_t>(chunks_, GridSize(wanted, stream));
    table.segments = static_cast<std::uint32_t>(segments_.size());
    work.blocks = static_cast<unsigned>(DivideUp(chunks_, table.chunks_per_block));

    const auto segments = std::as_bytes(std::span(segments_));
    const auto axes = std::as_bytes(std::span(axes_));
    const std::size_t bytes = segments.size() + axes.size();
    const auto write = [&](std::byte* to) {
      std::copy(axes.begin(), axes.end(), std::copy(segments.begin(), segments.end(), to));
    };
    if (bytes <= sizeof(table.held)) {
      write(table.held);
      return work;
    }
    static_assert(sizeof(Segment) % sizeof(std::uint64_t) == 0);
    std::vector<std::uint64_t> staged(bytes / sizeof(std::uint64_t));
    write(reinterpret_cast<std::byte*>(staged.data()));
    void* uploaded = work.upload.emplace(memory::Alloc(stream.place(), bytes, stream)).ptr();
    if (this_thread_captures != nullptr) {
      WriteWords(static_cast<std::uint64_t*>(uploaded), staged, stream);
    } else {
      memory::CopyAsync(stream.place(), uploaded, CPUPlace(), staged.data(), bytes, stream);
    }
    table.uploaded = static_cast<const std::byte*>(uploaded);
    return work;
  }

 private:
  std::vector<Segment> segments_;
  std::vector<SegmentAxis> axes_;
  std::uint64_t chunks_ = 0;
};

}  // namespace

SegmentWork PlanSegments(std::span<const Elements> tensors, Units units, const Stream& stream) {
  SegmentTableBuilder builder(tensors.size());
  for (const Elements& tensor : tensors) {
    if (units == Units::kElements) {
      builder.Add(tensor, /*packed=*/false);
    } else if (IsComplex(tensor.dtype)) {
      builder.AddParts(tensor);
    } else {
      builder.AddPacked(tensor);
    }
  }
  return builder.Finish(stream);
}

}  // namespace paddle_lite::kernels::gpu
