#include "framework/io/read/read_tensors.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "framework/io/read/destination.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "memory/allocation.h"
#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

// A tensor to make, and the box that fills it.
struct Request {
  const StoredTensor* stored;
  Shape dims;
  DType dtype;
  std::span<const std::int64_t> offsets = {};
};
using Selection = std::span<const Request>;

Request RequestWhole(const StoredTensor& stored, const LoadOptions& options) {
  return {&stored, stored.dims, LoadedDType(stored, options.dtype)};
}

int CheckSlice(const StoredTensor& stored, const SafetensorsSlice& slice) {
  try {
    const int dim = CheckedDim(slice.dim, stored.dims);
    const std::int64_t size = stored.dims[dim];
    if (slice.begin >= 0 && slice.end >= slice.begin && slice.end <= size) return dim;
    Fail(ErrorCode::kOutOfRange, "Dimension ", dim, " of shape ", stored.dims, " has no slice ",
         slice.begin, " to ", slice.end, ": it takes 0 <= begin <= end <= ", size, ".");
  } catch (const Error& error) {
    FailBecause(error, "Cannot slice tensor ", Quote(stored.name), ". ", error.what());
  }
}

// Fails now, rather than after pinning gigabytes, if `bytes` more cannot fit the limit.
void CheckRoom(Place place, std::size_t bytes) {
  const auto fits = [&] {
    const memory::Stats stats = memory::GetStats(place);
    return bytes <= stats.limit - std::min(stats.limit, stats.allocated);
  };
  if (fits()) return;
  // One request for it all gives the out-of-memory callback its say, and explains the refusal. The
  // callback need not have made the room in one piece.
  try {
    memory::Alloc(place, bytes);
    memory::Release(place);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted || !fits()) throw;
  }
}

std::vector<Destination> Allocate(const Checkpoint& checkpoint, Selection selection, Place place) {
  std::size_t total = 0;
  for (const Request& request : selection) {
    const std::size_t bytes = CheckedBytes(request.dims, request.dtype);
    if (__builtin_add_overflow(total, bytes, &total)) total = SIZE_MAX;
  }
  try {
    if (selection.size() > 1) CheckRoom(place, total);
    std::vector<Destination> destinations;
    destinations.reserve(selection.size());
    for (const Request& request : selection) {
      destinations.push_back(
          {request.stored, Empty(request.dims, request.dtype, place), request.offsets});
    }
    return destinations;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    FailBecause(error, "Cannot load ", FormatBytes(total), " of tensors from ",
                Quote(checkpoint.path), ". ", error.what());
  }
}

std::vector<Destination> Load(const Checkpoint& checkpoint, Selection selection, Place place,
                              const LoadOptions& options) {
  DefaultStream(place);  // Throws for an absent device, even with no tensors.
  std::vector<Destination> destinations = Allocate(checkpoint, selection, place);
  ReadToDestinations(checkpoint, destinations, options);
  return destinations;
}

}  // namespace

void CheckLoadDType(std::optional<DType> dtype) {
  if (!dtype || (IsFloating(*dtype) && CanCast(*dtype, DType::kFloat32))) return;
  Fail(ErrorCode::kInvalidArgument, "Cannot load floating tensors as ", *dtype,
       ". Name a floating dtype, such as bfloat16, or cast each tensor after the load.");
}

DType LoadedDType(const StoredTensor& stored, std::optional<DType> dtype) {
  const bool is_cast = IsFloating(stored.dtype) && !stored.quantised;
  return is_cast ? dtype.value_or(stored.dtype) : stored.dtype;
}

Tensor ReadTensor(const Checkpoint& checkpoint, std::string_view name, Place place,
                  const LoadOptions& options) {
  CheckLoadDType(options.dtype);
  const Request request = RequestWhole(checkpoint.Find(name), options);
  return Load(checkpoint, {&request, 1}, place, options).front().into;
}

Tensor ReadSlice(const Checkpoint& checkpoint, std::string_view name, const SafetensorsSlice& slice,
                 Place place, const LoadOptions& options) {
  CheckLoadDType(options.dtype);
  Request request = RequestWhole(checkpoint.Find(name), options);
  const int dim = CheckSlice(*request.stored, slice);
  std::vector<std::int64_t> offsets(request.dims.size(), 0);
  offsets[dim] = slice.begin;
  request.offsets = offsets;
  request.dims[dim] = slice.end - slice.begin;
  return Load(checkpoint, {&request, 1}, place, options).front().into;
}

std::map<std::string, Tensor> ReadAll(const Checkpoint& checkpoint, Place place,
                                      const LoadOptions& options) {
  CheckLoadDType(options.dtype);
  checkpoint.CheckComplete();
  const std::vector<StoredTensor>& tensors = checkpoint.tensors;
  const std::vector<std::size_t> firsts = checkpoint.FirstOfEachTie();
  std::vector<Request> distinct;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (firsts[i] == i) distinct.push_back(RequestWhole(tensors[i], options));
  }
  // Neighbours in the file then fill the same pages.
  std::ranges::sort(distinct, {}, [](const Request& request) {
    return std::tuple(request.stored->file, request.stored->offset, request.stored);
  });
  std::map<std::string, Tensor> by_name;
  for (const Destination& loaded : Load(checkpoint, distinct, place, options)) {
    by_name.emplace(loaded.stored->name, loaded.into);
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (firsts[i] != i) by_name.emplace(tensors[i].name, by_name.at(tensors[firsts[i]].name));
  }
  return by_name;
}

}  // namespace paddle_lite::io
