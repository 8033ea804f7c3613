#include "tests/fuzz/any_file.h"

#include <algorithm>

#include "framework/io/checkpoint/list_file.h"
#include "framework/io/formats/any_format.h"
#include "framework/io/formats/json.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {
namespace {

// Wide enough that nothing here overflows.
__extension__ using Wide = __int128;

void CheckExtent(const io::ListedTensor& tensor, std::size_t source_bytes) {
  Require(tensor.strides.empty() || std::ssize(tensor.strides) == tensor.dims.size(),
          "each dimension has a stride");
  Require(std::ranges::all_of(tensor.dims, [](std::int64_t dim) { return dim >= 0; }),
          "no dimension is negative");
  if (std::ranges::count(tensor.dims, 0) > 0) return Require(tensor.bytes == 0, "it is empty");
  Wide count = 1;
  Wide last = 0;
  for (int dim = tensor.dims.size() - 1; dim >= 0; --dim) {
    const Wide stride = tensor.strides.empty() ? count : tensor.strides[dim];
    count *= tensor.dims[dim];
    last += (tensor.dims[dim] - 1) * stride;
    Require(stride >= 0 && count <= INT64_MAX && last <= INT64_MAX, "a view has a size");
  }
  Require(count * SizeOf(tensor.dtype) == tensor.bytes, "its bytes are those of its shape");
  Require(tensor.offset + (last + 1) * SizeOf(tensor.dtype) <= source_bytes,
          "its last element is in its source");
}

void CheckUtf8(const std::string& text) {
  if (text.size() > kMiB) return;  // It might be refused for its length.
  Require(Accepts([&] { io::ToJsonString(text); }), "names and metadata are UTF-8");
}

bool Decodes(const io::EncodedBytes& bytes, const io::InputFile& file) {
  std::string decoded(bytes.size(), '\0');
  return Accepts([&] {
    io::Decoder decoder(file, bytes);
    decoder.Read(0, decoded.data(), decoded.size());
    decoder.Finish();
  });
}

}  // namespace

bool CheckAnyFile(std::string_view content) {
  const io::InputFile file("input", std::string(content));
  io::FileListing listing;
  if (!Accepts([&] { listing = io::ListFile(file, io::kAnyFormat); })) return false;
  Require(std::ranges::adjacent_find(listing.tensors, std::greater_equal(),
                                     &io::ListedTensor::name) == listing.tensors.end(),
          "names are sorted and distinct");
  for (const auto& [key, value] : listing.metadata) CheckUtf8(key + value);
  bool sound = true;
  for (const io::ListedTensor& tensor : listing.tensors) {
    CheckUtf8(tensor.name);
    CheckExtent(tensor, tensor.encoded ? tensor.encoded->size() : content.size());
    if (tensor.encoded) sound = Decodes(*tensor.encoded, file) && sound;
  }
  return sound;
}

}  // namespace paddle_lite::fuzz
