#include "framework/offload/weights/weight_list.h"

#include <algorithm>
#include <utility>

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::offload {
namespace {

void CheckParts(const Weight& weight) {
  const std::size_t width = SizeOf(weight.dtype);
  const auto numel = static_cast<std::int64_t>(weight.bytes() / width);
  std::size_t filled = 0;
  for (const WeightPart& part : weight.parts) {
    io::CheckBox(*part.stored, part.offsets, part.dims, weight.dtype);
    CheckStrides(part.dims, part.strides, weight.dtype);
    const Extent extent = ExtentOf(part.dims, part.strides);
    if (part.first < -extent.begin || part.first > numel - extent.end) {
      Fail(ErrorCode::kOutOfRange, "Its part from ", Quote(part.stored->name), " lies outside it.");
    }
    filled += CheckedBytes(part.dims, weight.dtype);
  }
  if (filled == weight.bytes()) return;
  Fail(ErrorCode::kInvalidArgument, "Its parts have ", filled / width, " elements, not ", numel,
       ".");
}

}  // namespace

std::size_t Weight::bytes() const { return CheckedBytes(dims, dtype); }

const io::StoredTensor* Weight::AsStored() const {
  if (parts.size() != 1) return nullptr;
  const WeightPart& part = parts.front();
  const io::StoredTensor& stored = *part.stored;
  const bool is_unchanged = stored.dtype == dtype && stored.pieces.empty() && !stored.encoded &&
                            !stored.fix.any() && part.dims == stored.dims &&
                            IsContiguous(part.dims, part.strides) &&
                            IsContiguous(stored.dims, io::StridesOf(stored));
  return is_unchanged ? &stored : nullptr;
}

WeightList::WeightList(const CheckpointReader& reader, std::optional<DType> dtype)
    : checkpoint_(CheckpointReaderAccess::Of(reader)) {
  io::CheckLoadDType(dtype);
  const std::vector<std::size_t> firsts = checkpoint_->FirstOfEachTie();
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    const io::StoredTensor& stored = checkpoint_->tensors[i];
    if (checkpoint_->files[stored.file].absent()) continue;
    if (firsts[i] != i) {
      ids_.emplace(stored.name, ids_.at(checkpoint_->names[firsts[i]]));
      continue;
    }
    ids_.emplace(stored.name, weights_.size());
    const WeightPart whole = {&stored, {}, stored.dims, 0, ContiguousStrides(stored.dims)};
    weights_.push_back({stored.name, stored.dims, io::LoadedDType(stored, dtype), {whole}});
  }
}

WeightList::WeightList(const CheckpointReader& reader, std::vector<Weight> weights)
    : checkpoint_(CheckpointReaderAccess::Of(reader)), weights_(std::move(weights)) {
  for (const Weight& weight : weights_) {
    try {
      CheckParts(weight);
      if (!ids_.emplace(weight.name, ids_.size()).second) {
        Fail(ErrorCode::kInvalidArgument, "Another has that name.");
      }
    } catch (const Error& error) {
      FailBecause(error, "Cannot make weight ", Quote(weight.name), ". ", error.what());
    }
  }
}

WeightId WeightList::Find(std::string_view name) const {
  if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
  checkpoint_->Find(name);  // Its error names the checkpoint, or the absent shard.
  Fail(ErrorCode::kNotFound, "The cache has no weight ", Quote(name), ".");
}

}  // namespace paddle_lite::offload
