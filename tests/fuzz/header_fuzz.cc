// The input is a whole file, or else a line with the data's size and then the header's JSON, which
// survives more mutations.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/formats/safetensors/format.h"
#include "framework/io/formats/safetensors/header.h"
#include "platform/base/text.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {
namespace {

// Takes entries or stored tensors.
template <typename Tensors>
void CheckTiling(const Tensors& tensors, std::size_t begin, std::size_t end) {
  std::vector<std::pair<std::size_t, std::size_t>> ranges;
  for (const auto& tensor : tensors) {
    std::size_t bytes = SizeOf(tensor.dtype);
    for (const std::int64_t dim : tensor.dims) {
      Require(dim >= 0 && !__builtin_mul_overflow(bytes, dim, &bytes), "a shape has a size");
    }
    Require(bytes == tensor.bytes, "a range is as long as its shape");
    ranges.emplace_back(tensor.offset, bytes);
  }
  std::sort(ranges.begin(), ranges.end());
  for (const auto& [offset, bytes] : ranges) {
    Require(offset == begin && bytes <= end - begin, "each range follows the last");
    begin += bytes;
  }
  Require(begin == end, "the ranges reach the end of the file");
}

std::size_t DataStart(std::string_view file) {
  std::size_t length = 0;
  for (int i = 7; i >= 0; --i) length = length << 8 | static_cast<unsigned char>(file[i]);
  return 8 + length;
}

bool CheckFile(std::string_view content) {
  const Descriptor file(memfd_create("checkpoint", 0));
  Require(write(file.get(), content.data(), content.size()) == std::ssize(content),
          "the file is written");
  io::Checkpoint checkpoint;
  if (!Accepts([&] {
        checkpoint = io::OpenCheckpoint(StrCat("/proc/self/fd/", file.get()), io::kSafetensors);
      })) {
    return false;
  }
  CheckTiling(checkpoint.tensors, DataStart(content), content.size());
  return true;
}

bool Same(const io::ListedTensor& a, const io::ListedTensor& b) {
  return a.name == b.name && a.dtype == b.dtype && a.dims == b.dims && a.offset == b.offset &&
         a.bytes == b.bytes;
}

bool CheckJson(std::string_view json, std::size_t data_bytes) {
  io::FileListing header;
  if (!Accepts([&] { header = io::ParseHeader(json, data_bytes); })) return false;
  const std::vector<io::ListedTensor>& entries = header.tensors;
  CheckTiling(entries, 0, data_bytes);
  for (std::size_t i = 1; i < entries.size(); ++i) {
    Require(entries[i - 1].name < entries[i].name, "names are sorted and distinct");
  }
  const std::string rendered = io::RenderHeader(header);
  Require(DataStart(rendered) == rendered.size() && rendered.size() % 8 == 0,
          "a rendered header states its length and is aligned");
  const io::FileListing again = io::ParseHeader(rendered.substr(8), data_bytes);
  Require(again.metadata == header.metadata, "metadata reads back");
  Require(
      std::equal(entries.begin(), entries.end(), again.tensors.begin(), again.tensors.end(), Same),
      "entries read back");
  return true;
}

}  // namespace

bool Check(std::string_view input) {
  const std::size_t line_end = input.find('\n');
  const auto data_bytes = ParseNumber<std::size_t>(input.substr(0, line_end));
  return data_bytes ? CheckJson(input.substr(line_end + 1), *data_bytes) : CheckFile(input);
}

}  // namespace paddle_lite::fuzz
