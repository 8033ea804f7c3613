#include "framework/io/formats/safetensors/format.h"

#include <algorithm>
#include <cstring>

#include "framework/io/formats/other_formats.h"
#include "framework/io/formats/safetensors/header.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

std::size_t HeaderLength(std::string_view start, std::size_t file_bytes) {
  if (file_bytes == 0) Fail(kInvalidArgument, "the file is empty. Download or copy it again.");
  std::size_t length = 0;
  std::memcpy(&length, start.data(), std::min(start.size(), kLengthBytes));
  const std::string_view json = Trim(start.substr(std::min(start.size(), kLengthBytes)));
  if (length > kMaxHeaderBytes || !(json.empty() || json.starts_with('{'))) {
    RefuseOtherFormats(start);
    Fail(kInvalidArgument, "it is not a safetensors file, which starts with a header's length, at ",
         "most ", kMaxHeaderBytes, ", and a JSON object. It starts with ",
         Quote(start.substr(0, 32)), ".");
  }
  if (kLengthBytes + length > file_bytes) {
    Fail(kInvalidArgument, "the file is truncated: it ends within its header, after ", file_bytes,
         " bytes. Download or copy it again.");
  }
  return length;
}

FileListing ListSafetensors(const InputFile& file) {
  const std::size_t size = file.version().size;
  const std::size_t length = HeaderLength(file.ReadText(0, std::min(size, kSniffBytes)), size);
  const std::size_t data_start = kLengthBytes + length;
  FileListing listing = ParseHeader(file.ReadText(kLengthBytes, length), size - data_start);
  listing.data_start = data_start;
  return listing;
}

}  // namespace

constinit const Format kSafetensors = {"safetensors", ".safetensors", ListSafetensors};

}  // namespace paddle_lite::io
