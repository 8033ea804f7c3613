#include "framework/io/formats/safetensors/format.h"

#include <algorithm>
#include <cstring>

#include "framework/io/formats/other_formats.h"
#include "framework/io/formats/safetensors/header.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

std::size_t HeaderLength(std::string_view start) {
  std::size_t length = 0;
  std::memcpy(&length, start.data(), std::min(start.size(), kLengthBytes));
  return length;
}

FileListing ListSafetensors(const InputFile& file) {
  const std::size_t size = file.version().size;
  if (size == 0) Fail(kInvalidArgument, "the file is empty. Download or copy it again.");
  const std::string start = file.ReadText(0, std::min(size, kSniffBytes));
  if (!StartsAsSafetensors(start)) {
    RefuseOtherFormats(start, file.version().path);
    Fail(kInvalidArgument, "it is not a safetensors file, which starts with a header's length, at ",
         "most ", kMaxHeaderBytes, ", and a JSON object. It starts with ",
         Quote(start.substr(0, 32)), ".");
  }
  const std::size_t length = HeaderLength(start);
  const std::size_t data_start = kLengthBytes + length;
  if (data_start > size) {
    Fail(kInvalidArgument, "the file is truncated: it ends within its header, after ", size,
         " bytes. Download or copy it again.");
  }
  FileListing listing = ParseHeader(file.ReadText(kLengthBytes, length), size - data_start);
  for (ListedTensor& tensor : listing.tensors) tensor.offset += data_start;
  listing.header_bytes = data_start;
  return listing;
}

constexpr std::string_view kOwnExtensions[] = {".safetensors"};
constexpr Extensions kExtensions[] = {kOwnExtensions};

}  // namespace

constinit const Format kSafetensors = {"safetensors", kExtensions, ListSafetensors};

bool StartsAsSafetensors(std::string_view start) {
  const std::string_view json = Trim(start.substr(std::min(start.size(), kLengthBytes)));
  return HeaderLength(start) <= kMaxHeaderBytes && (json.empty() || json.starts_with('{'));
}

}  // namespace paddle_lite::io
