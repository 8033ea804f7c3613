#include "framework/io/checkpoint/list_file.h"

#include <algorithm>

#include "framework/io/checkpoint/shard_index.h"
#include "framework/io/formats/other_formats.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

// As much as the largest header of a safetensors file.
constexpr std::size_t kMaxIndexBytes = 100'000'000;
// A file's tensors may take this many times its size, and kFreeExpansionBytes more. Deflate reaches
// half of that, on zeros. The rest is for views that repeat elements, as a broadcast does.
constexpr std::size_t kMaxExpansion = 2048;
constexpr std::size_t kFreeExpansionBytes = kGiB;

void ParseFile(const InputFile& file, FunctionRef<void()> parse) {
  CompleteClause(file, parse);
  file.CheckUnchanged();
}

void SortByName(std::vector<ListedTensor>& tensors) {
  if (!std::ranges::is_sorted(tensors, {}, &ListedTensor::name)) {
    std::ranges::sort(tensors, {}, &ListedTensor::name);
  }
  const auto twice = std::ranges::adjacent_find(tensors, {}, &ListedTensor::name);
  if (twice != tensors.end()) Fail(kInvalidArgument, "it lists ", Quote(twice->name), " twice.");
}

// What the reading relies on, whatever the format has checked.
void CheckExtents(const std::vector<ListedTensor>& tensors, std::size_t file_bytes) {
  std::size_t room = kMaxExpansion * file_bytes + kFreeExpansionBytes;
  for (const ListedTensor& tensor : tensors) {
    if (tensor.bytes != CheckedBytes(tensor.dims, tensor.dtype)) {
      Fail(kInvalidArgument, "tensor ", Quote(tensor.name), " is ", tensor.dtype, " ", tensor.dims,
           ", but has ", tensor.bytes, " bytes.");
    }
    const std::size_t size = tensor.encoded ? tensor.encoded->size() : file_bytes;
    const std::size_t spanned = SpannedBytes(tensor);
    if (tensor.offset > size || spanned > size - tensor.offset) {
      Fail(kInvalidArgument, "the file is truncated: it ends before tensor ", Quote(tensor.name),
           " does. Download or copy it again.");
    }
    // What lies between the elements of encoded bytes is decoded too.
    const std::size_t work = std::max(tensor.bytes, tensor.encoded ? spanned : 0);
    if (work > room) {
      Fail(kOutOfRange, "with ", Quote(tensor.name), ", its tensors unpack to more than ",
           kMaxExpansion, " times its size plus ", FormatBytes(kFreeExpansionBytes),
           ". Save it without compression, and without views that repeat so much.");
    }
    room -= work;
  }
}

}  // namespace

FileListing ListFile(const InputFile& file, const Format& format) {
  FileListing listing;
  ParseFile(file, [&] {
    listing = format.list(file);
    SortByName(listing.tensors);
    CheckExtents(listing.tensors, file.version().size);
  });
  return listing;
}

ShardIndex ReadIndex(const std::string& path, const Format& format) {
  const InputFile file(path);
  const std::size_t size = file.version().size;
  ShardIndex index;
  ParseFile(file, [&] {
    if (size > kMaxIndexBytes) {
      Fail(kOutOfRange, "it has ", size, " bytes, and a shard index may have ", kMaxIndexBytes,
           ".");
    }
    const std::string json = file.ReadText(0, size);
    RefuseOtherFormats(json.substr(0, kSniffBytes));
    index = ParseShardIndex(json, format.usual_extension());
  });
  return index;
}

}  // namespace paddle_lite::io
