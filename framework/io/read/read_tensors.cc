#include "framework/io/read/read_tensors.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "framework/io/read/read_ranges.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "memory/allocation.h"
#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

// A tensor to make, and where its elements are. The range has no destination yet.
struct Request {
  Shape dims;
  DType dtype;
  FileRange range;
};
using Selection = std::span<const Request>;

void CheckOptions(const LoadOptions& options) {
  if (!options.dtype || IsFloating(*options.dtype)) return;
  Fail(ErrorCode::kInvalidArgument, "Cannot load floating tensors as ", *options.dtype,
       ". Name a floating dtype, such as bfloat16, or cast each tensor after the load.");
}

Request RequestWhole(const StoredTensor& stored, const LoadOptions& options) {
  const bool is_cast = IsFloating(stored.dtype) && !stored.quantised;
  const DType dtype = is_cast ? options.dtype.value_or(stored.dtype) : stored.dtype;
  Request request = {
      stored.dims, dtype, {stored.file, stored.offset, CheckedBytes(stored.dims, dtype)}};
  const std::size_t count = stored.bytes / SizeOf(stored.dtype);
  if (dtype != stored.dtype) request.range.strided = {stored.dtype, dtype, count, count};
  return request;
}

Request RequestSlice(const StoredTensor& stored, const SafetensorsSlice& slice,
                     const LoadOptions& options) {
  const int dim = CheckedDim(slice.dim, stored.dims);
  const std::int64_t size = stored.dims[dim];
  if (slice.begin < 0 || slice.end < slice.begin || slice.end > size) {
    Fail(ErrorCode::kOutOfRange, "Dimension ", dim, " of shape ", stored.dims, " has no slice ",
         slice.begin, " to ", slice.end, ": it takes 0 <= begin <= end <= ", size, ".");
  }
  Request request = RequestWhole(stored, options);
  request.dims[dim] = slice.end - slice.begin;
  if (request.dims[dim] == size) return request;
  const auto inner = static_cast<std::size_t>(ContiguousStrides(stored.dims)[dim]);
  const std::size_t run = request.dims[dim] * inner;
  FileRange& range = request.range;
  range.offset += slice.begin * inner * SizeOf(stored.dtype);
  range.bytes = CheckedBytes(request.dims, request.dtype);
  if (range.strided || range.bytes != run * SizeOf(request.dtype)) {
    range.strided = {stored.dtype, request.dtype, run, size * inner};
  }
  return request;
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

std::vector<Tensor> Allocate(const Checkpoint& checkpoint, Selection selection, std::size_t total,
                             Place place) {
  try {
    if (selection.size() > 1) CheckRoom(place, total);
    std::vector<Tensor> tensors;
    tensors.reserve(selection.size());
    for (const Request& request : selection) {
      tensors.push_back(Empty(request.dims, request.dtype, place));
    }
    return tensors;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    FailBecause(error, "Cannot load ", FormatBytes(total), " of tensors from ",
                Quote(checkpoint.path), ". ", error.what());
  }
}

// `selection` is in file order.
std::vector<Tensor> Load(const Checkpoint& checkpoint, Selection selection, Place place,
                         const LoadOptions& options) {
  const Stream& stream = DefaultStream(place);
  std::size_t total = 0;
  for (const Request& request : selection) {
    if (__builtin_add_overflow(total, request.range.bytes, &total)) total = SIZE_MAX;
  }
  std::vector<Tensor> tensors = Allocate(checkpoint, selection, total, place);

  std::vector<Operand> operands;
  std::vector<FileRange> ranges;
  for (std::size_t i = 0; i < selection.size(); ++i) {
    if (selection[i].range.bytes == 0) continue;
    operands.push_back(Operand::Write(tensors[i]));
    ranges.push_back(selection[i].range);
    ranges.back().destination = operands.back().data;
  }
  RunOnStream(stream, operands, [&] {
    ReadRanges(checkpoint.files, ranges, stream, [&](std::size_t done) {
      if (options.progress && done < total) options.progress(done, total);
    });
  });
  // It covers the uses just recorded, so that no reader waits for later work.
  WaitForStream(stream);
  if (options.progress) options.progress(total, total);
  return tensors;
}

}  // namespace

const StoredTensor& FindTensor(const Checkpoint& checkpoint, std::string_view name) {
  const std::vector<std::string>& names = checkpoint.names;
  const auto found = std::lower_bound(names.begin(), names.end(), name);
  if (found == names.end() || *found != name) {
    Fail(ErrorCode::kNotFound, "There is no tensor ", Quote(name), " among the ", names.size(),
         " in ", Quote(checkpoint.path), ". SafetensorsReader::names() lists them.");
  }
  return checkpoint.tensors[found - names.begin()];
}

Tensor ReadTensor(const Checkpoint& checkpoint, std::string_view name, Place place,
                  const LoadOptions& options) {
  CheckOptions(options);
  const Request request = RequestWhole(FindTensor(checkpoint, name), options);
  return Load(checkpoint, {&request, 1}, place, options).front();
}

Tensor ReadSlice(const Checkpoint& checkpoint, std::string_view name, const SafetensorsSlice& slice,
                 Place place, const LoadOptions& options) {
  CheckOptions(options);
  const StoredTensor& stored = FindTensor(checkpoint, name);
  const Request request = [&] {
    try {
      return RequestSlice(stored, slice, options);
    } catch (const Error& error) {
      FailBecause(error, "Cannot slice tensor ", Quote(name), ". ", error.what());
    }
  }();
  return Load(checkpoint, {&request, 1}, place, options).front();
}

std::map<std::string, Tensor> ReadAll(const Checkpoint& checkpoint, Place place,
                                      const LoadOptions& options) {
  CheckOptions(options);
  const StoredTensor* first = checkpoint.tensors.data();
  std::vector<const StoredTensor*> order(checkpoint.tensors.size());
  std::iota(order.begin(), order.end(), first);
  std::sort(order.begin(), order.end(), [](const StoredTensor* a, const StoredTensor* b) {
    return std::pair(a->file, a->offset) < std::pair(b->file, b->offset);
  });
  std::vector<Request> requests;
  requests.reserve(order.size());
  for (const StoredTensor* stored : order) requests.push_back(RequestWhole(*stored, options));
  std::vector<Tensor> tensors = Load(checkpoint, requests, place, options);
  std::map<std::string, Tensor> by_name;
  for (std::size_t i = 0; i < order.size(); ++i) {
    by_name.emplace(checkpoint.names[order[i] - first], std::move(tensors[i]));
  }
  return by_name;
}

}  // namespace paddle_lite::io
