#include <algorithm>
#include <tuple>
#include <vector>

#include "framework/io/read/destination.h"
#include "framework/io/read/read_tensors.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

void CheckBounds(const StoredTensor& stored, std::span<const std::int64_t> offsets,
                 const Shape& dims) {
  if (offsets.empty()) {
    if (dims == stored.dims) return;
    Fail(kInvalidArgument, "It has shape ", stored.dims, ", and the destination ", dims,
         ". To read a part of it, give offsets.");
  }
  if (dims.size() != stored.dims.size() || std::ssize(offsets) != dims.size()) {
    Fail(kInvalidArgument, "It has shape ", stored.dims, ", so the destination's rank and the ",
         "number of offsets must be ", stored.dims.size(), ", not ", dims.size(), " and ",
         offsets.size(), ".");
  }
  for (int dim = 0; dim < dims.size(); ++dim) {
    if (offsets[dim] >= 0 && offsets[dim] <= stored.dims[dim] - dims[dim]) continue;
    Fail(kOutOfRange, "Its shape ", stored.dims, " has no box of ", dims, " at ", Shape(offsets),
         ".");
  }
}

Destination Check(const Checkpoint& checkpoint, const ReadRequest& request) {
  const StoredTensor& stored = checkpoint.Find(request.name);
  try {
    CheckWritable(request.into, "The destination");
    CheckBox(stored, request.offsets, request.into.dims(), request.into.dtype());
  } catch (const Error& error) {
    FailBecause(error, "Cannot read tensor ", Quote(request.name), ". ", error.what());
  }
  return {&stored, request.into, request.offsets};
}

// A model whose weights are tied has one view under several names.
void KeepLastOfEachView(std::vector<Destination>& destinations) {
  using View = std::tuple<std::byte*, DType, std::vector<std::int64_t>>;
  std::map<View, std::size_t> last;
  for (std::size_t i = 0; i < destinations.size(); ++i) {
    const Tensor& into = destinations[i].into;
    std::vector<std::int64_t> layout(into.dims().begin(), into.dims().end());
    layout.insert(layout.end(), into.strides().begin(), into.strides().end());
    last[{Operand::Read(into).data, into.dtype(), std::move(layout)}] = i;
  }
  std::vector<Destination> kept;
  kept.reserve(last.size());
  for (const auto& [view, i] : last) kept.push_back(std::move(destinations[i]));
  destinations = std::move(kept);
}

void RefuseOverlap(std::span<const Destination> destinations) {
  std::vector<const Tensor*> tensors;
  tensors.reserve(destinations.size());
  for (const Destination& destination : destinations) tensors.push_back(&destination.into);
  if (const auto pair = FindOverlap(tensors)) {
    Fail(kInvalidArgument, "The destinations of ", Quote(destinations[pair->first].stored->name),
         " and ", Quote(destinations[pair->second].stored->name),
         " overlap. If that is meant, read them in two calls.");
  }
}

}  // namespace

void CheckBox(const StoredTensor& stored, std::span<const std::int64_t> offsets, const Shape& dims,
              DType dtype) {
  CheckBounds(stored, offsets, dims);
  CheckCast(dtype, stored.dtype);
  if (stored.blocks && dtype != DType::kUInt8) {
    Fail(kInvalidArgument, "It is blocks of ", stored.blocks->type, ", which a cast to ", dtype,
         " would not decode. Read it into uint8.");
  }
}

void ReadInto(const Checkpoint& checkpoint, std::span<const ReadRequest> requests,
              const LoadOptions& options) {
  if (options.dtype) {
    Fail(kInvalidArgument, "ReadInto casts to each destination's own dtype, and takes no other.");
  }
  std::vector<Destination> destinations;
  std::vector<Tensor> tensors;
  std::vector<bool> is_checked(checkpoint.files.size());
  const auto check_unchanged = [&](std::size_t file) {
    if (!is_checked[file]) checkpoint.files[file].Open();
    is_checked[file] = true;
  };
  for (const ReadRequest& request : requests) {
    const StoredTensor& stored = *destinations.emplace_back(Check(checkpoint, request)).stored;
    tensors.push_back(request.into);
    if (stored.pieces.empty()) check_unchanged(stored.file);
    for (const StoredPiece& piece : stored.pieces) check_unchanged(piece.file);
  }
  KeepLastOfEachView(destinations);
  RefuseOverlap(destinations);
  const TensorsInUse in_use(tensors);
  ReadToDestinations(checkpoint, destinations, options);
}

}  // namespace paddle_lite::io
