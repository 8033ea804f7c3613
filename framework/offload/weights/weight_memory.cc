#include "framework/offload/weights/weight_memory.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "framework/offload/storages/moves.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite::offload {
namespace {

// Beyond the budget, for the parts of huge pages at the ends of holes. The pool may add as much
// again, as it maps the whole huge pages around a new block.
constexpr std::size_t kArenaSlack = 4 * kMiB;
// A smaller weight is copied faster than it is mapped and unmapped.
constexpr std::size_t kLeastMapped = 256 * kKiB;
// From this size on, a sector more costs a weight at most 0.2%.
constexpr std::size_t kLeastAlignedToFile = 2 * kMiB;

// The stored tensor, if the weight is that and can lie in memory as it does in the file.
const io::StoredTensor* InPlace(const Weight& weight, std::size_t least_bytes) {
  const io::StoredTensor* stored = weight.AsStored();
  const bool suits = stored != nullptr && stored->bytes >= least_bytes &&
                     stored->offset % SizeOf(stored->dtype) == 0;
  return suits ? stored : nullptr;
}

Tensor TensorIn(memory::Allocation block, std::size_t offset, const Weight& weight) {
  return TensorAccess::Make(std::make_shared<Storage>(std::move(block)),
                            static_cast<std::int64_t>(offset), weight.dims,
                            ContiguousStrides(weight.dims), weight.dtype);
}

}  // namespace

WeightMemory::WeightMemory(const io::Checkpoint& checkpoint, const Stream& stream,
                           std::size_t budget, bool map)
    : checkpoint_(checkpoint),
      stream_(stream),
      budget_(budget),
      map_(map && is_cpu_place(stream.place())),
      arena_(stream.place()) {}

WeightMemory::~WeightMemory() {
  if (!IsHostStream(stream_) && cuda::IsGone()) return;
  try {
    memory::ShrinkArena(arena_, 0);
  } catch (const std::exception& error) {
    TryLog(LogLevel::kError, [&] { return std::string(error.what()); });
  }
}

bool WeightMemory::IsMapped(const Weight& weight) const {
  return map_ && InPlace(weight, kLeastMapped) != nullptr;
}

std::size_t WeightMemory::MostInArena() const {
  return std::min(budget_ - mapped_bytes_, SIZE_MAX - kArenaSlack) + kArenaSlack;
}

std::optional<Tensor> WeightMemory::Take(const Weight& weight, bool is_needed) {
  if (IsMapped(weight)) return Map(weight);
  // The disk can then write straight into it.
  const io::StoredTensor* stored =
      IsHostStream(stream_) ? InPlace(weight, kLeastAlignedToFile) : nullptr;
  std::optional<memory::Allocation> block = memory::AllocWithin(
      arena_, weight.bytes() + (stored != nullptr ? io::kSector : 0), MostInArena(), stream_,
      is_needed ? memory::AllocEffort::kInsist : memory::AllocEffort::kTry);
  if (!block) return std::nullopt;
  const std::size_t offset =
      stored != nullptr ? (stored->offset - Address(block->ptr())) % io::kSector : 0;
  return TensorIn(std::move(*block), offset, weight);
}

// A mapping of its own, since the kernel would also map the neighbours of a page in a larger one.
Tensor WeightMemory::Map(const Weight& weight) {
  const io::StoredTensor& stored = *weight.AsStored();
  memory::ShrinkArena(arena_, MostInArena() - stored.bytes);
  const auto mapping = std::make_shared<io::FileMapping>(*checkpoint_.files[stored.file].Open(),
                                                         stored.offset, stored.bytes);
  Tensor tensor = Wrap(mapping->data(), weight.dims, weight.dtype, CPUPlace(),
                       {.deleter = [mapping](void*) {}});
  mapped_bytes_ += stored.bytes;
  return tensor;
}

void WeightMemory::GiveBack(Tensor&& given) {
  const Tensor tensor = std::move(given);
  Storage& storage = *TensorAccess::StorageOf(tensor);
  if (!storage.pooled()) mapped_bytes_ -= storage.size();
  if (!is_gpu_place(storage.place())) return storage.uses().WaitOnHost(AllOf(storage));
  // With this one use left, the pool can give the block to the same stream at once.
  const std::shared_ptr<Timeline>& timeline = TimelineOf(stream_);
  storage.uses().Order(timeline, AllOf(storage));
  storage.uses().Forget();
  storage.uses().Record({timeline, timeline->Now()}, AllOf(storage));
}

std::optional<Tensor> TryPinEmpty(const Weight& weight) {
  std::optional<memory::Allocation> block = memory::TryAlloc(CUDAPinnedPlace(), weight.bytes());
  if (!block) return std::nullopt;
  return TensorIn(std::move(*block), 0, weight);
}

}  // namespace paddle_lite::offload
