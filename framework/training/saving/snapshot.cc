#include "framework/training/saving/snapshot.h"

#include <algorithm>
#include <utility>

#include "framework/tensor/internal.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite::saving {
namespace {

// The job's own memory rises and falls, so a snapshot leaves it this part of what is available.
constexpr std::size_t kSpareFraction = 8;

// No two copies share a cache line.
std::size_t RoomFor(const Tensor& tensor) { return RoundUp(tensor.nbytes(), kCacheLine); }

std::size_t GrowthOf(const Tensor& block, std::size_t bytes) {
  return bytes - std::min(bytes, block.nbytes());
}

bool TryToGrow(Tensor& block, Place place, std::size_t bytes) {
  if (bytes <= block.nbytes()) return true;
  block = Tensor();
  std::optional<memory::Allocation> memory = memory::TryAlloc(place, bytes);
  if (!memory) return false;
  block = TensorAccess::MakeContiguous(std::make_shared<Storage>(std::move(*memory)),
                                       {static_cast<std::int64_t>(bytes)}, DType::kUInt8);
  return true;
}

// The host's dense tensors as one job for all threads, since most are too small to share singly.
class HostCopies {
 public:
  void Add(const Tensor& copy, const Tensor& source) {
    const Operand& from = sources_.emplace_back(Operand::Read(source));
    from.WaitOnHost();
    std::byte* const to = Operand::Write(copy).data;
    for (std::size_t at = 0; at < source.nbytes(); at += kHugePage) {
      pieces_.push_back({to + at, from.data + at, std::min(kHugePage, source.nbytes() - at)});
    }
  }

  // Past the cache, which then keeps the job's own data.
  void Run() const {
    ParallelFor(pieces_.size(), [&](std::size_t i) {
      memory::StreamCopy(pieces_[i].to, pieces_[i].from, pieces_[i].bytes);
      memory::StreamFence();
    });
  }

 private:
  struct Piece {
    std::byte* to;
    const std::byte* from;
    std::size_t bytes;
  };

  std::vector<Operand> sources_;
  std::vector<Piece> pieces_;
};

}  // namespace

bool Snapshot::Reserve(std::size_t host_bytes, std::size_t pinned_bytes, std::size_t available) {
  const std::size_t growth = GrowthOf(host_, host_bytes) + GrowthOf(pinned_, pinned_bytes);
  return growth <= available - available / kSpareFraction &&
         TryToGrow(pinned_, CUDAPinnedPlace(), pinned_bytes) &&
         TryToGrow(host_, CPUPlace(), host_bytes);
}

std::optional<std::vector<Tensor>> Snapshot::Take(std::span<const Tensor> tensors,
                                                  std::size_t available) {
  std::size_t host_bytes = 0;
  std::size_t pinned_bytes = 0;
  std::vector<std::size_t> offsets;
  for (const Tensor& tensor : tensors) {
    std::size_t& bytes = is_gpu_place(tensor.place()) ? pinned_bytes : host_bytes;
    offsets.push_back(std::exchange(bytes, bytes + RoomFor(tensor)));
  }
  if (!Reserve(host_bytes, pinned_bytes, available)) {
    Clear();
    return std::nullopt;
  }
  std::vector<Tensor> copies;
  HostCopies host_copies;
  for (const Tensor& tensor : tensors) {
    const Place place = tensor.place();
    const Tensor& copy = copies.emplace_back(
        TensorAccess::Make(TensorAccess::ShareStorage(is_gpu_place(place) ? pinned_ : host_),
                           static_cast<std::int64_t>(offsets[copies.size()]), tensor.dims(),
                           ContiguousStrides(tensor.dims()), tensor.dtype()));
    if (is_gpu_place(place)) {
      copy.CopyFromAsync(tensor, streams_.try_emplace(place.device(), place).first->second);
    } else if (tensor.is_contiguous()) {
      host_copies.Add(copy, tensor);
    } else {
      copy.CopyFrom(tensor);
    }
  }
  host_copies.Run();
  return copies;
}

void Snapshot::Clear() {
  host_ = Tensor();
  pinned_ = Tensor();
  streams_.clear();
}

}  // namespace paddle_lite::saving
