#include "tools/commands/load/list.h"

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "framework/io/internal.h"
#include "tools/commands/command.h"

namespace paddle_lite::tools {
namespace {

// A longer name pushes only its own line out of the columns.
constexpr std::size_t kWidestNameColumn = 80;

bool IsPresent(const io::Checkpoint& checkpoint, const io::StoredTensor& tensor) {
  return !checkpoint.files[tensor.file].absent();
}

void PrintListingAsJson(const std::string& model, const io::Checkpoint& checkpoint) {
  const auto numbers = [](const Shape& dims) { return std::vector(dims.begin(), dims.end()); };
  nlohmann::ordered_json tensors = nlohmann::ordered_json::array();
  for (const io::StoredTensor& tensor : checkpoint.tensors) {
    nlohmann::ordered_json& entry = tensors.emplace_back();
    entry["name"] = tensor.name;
    if (!IsPresent(checkpoint, tensor)) {
      entry["missing_shard"] = checkpoint.files[tensor.file].path();
      continue;
    }
    entry["dtype"] = ToString(tensor.dtype);
    entry["shape"] = numbers(tensor.dims);
    if (tensor.blocks) {
      entry["blocks"] = {{"type", tensor.blocks->type}, {"shape", numbers(tensor.blocks->dims)}};
    }
  }
  PrintJson({{"model", model}, {"tensors", std::move(tensors)}});
}

void PrintListingAsText(const io::Checkpoint& checkpoint) {
  std::size_t width = 0;
  for (const std::string& name : checkpoint.names) {
    if (name.size() <= kWidestNameColumn) width = std::max(width, name.size());
  }
  std::size_t bytes = 0;
  for (const io::StoredTensor& tensor : checkpoint.tensors) {
    std::string facts = StrCat(tensor.dtype, " ", tensor.dims);
    if (tensor.blocks)
      facts += StrCat(", blocks of ", tensor.blocks->type, " ", tensor.blocks->dims);
    if (!IsPresent(checkpoint, tensor)) facts = "in a missing shard";
    std::printf("%-*s  %s\n", static_cast<int>(width), Escape(tensor.name).c_str(), facts.c_str());
    bytes += tensor.bytes;
  }
  std::printf("%zu tensor%s, %s\n", checkpoint.names.size(),
              checkpoint.names.size() == 1 ? "" : "s", FormatBytes(bytes).c_str());
}

}  // namespace

void PrintListing(const std::string& model, const CheckpointOptions& options) {
  const io::Checkpoint checkpoint = io::OpenCheckpoint(model, io::kAnyFormat, {options});
  if (WantsJson()) {
    PrintListingAsJson(model, checkpoint);
  } else {
    PrintListingAsText(checkpoint);
  }
}

}  // namespace paddle_lite::tools
