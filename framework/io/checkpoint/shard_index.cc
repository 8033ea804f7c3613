#include "framework/io/checkpoint/shard_index.h"

#include <climits>
#include <utility>

#include "framework/io/formats/format.h"
#include "framework/io/formats/json.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;
using enum JsonValue::Kind;

// One spelling for each file, so that "./a" and "a" are one shard.
std::string CleanPath(const std::string& tensor, std::string_view file) {
  const auto refuse = [&](const char* why) {
    Fail(kInvalidArgument, "the index puts tensor ", Quote(tensor), " in ", Quote(file), ", ", why);
  };
  if (file.size() >= PATH_MAX) refuse("which is too long for a file name.");
  std::string clean;
  for (const std::string_view part : Split(file, '/')) {
    if (part == ".." || file.starts_with('/')) {
      refuse("which leaves the index's folder. Move or link the file into the folder.");
    }
    if (!part.empty() && part != ".") clean += StrCat(clean.empty() ? "" : "/", part);
  }
  if (clean.empty() || clean.find('\0') != std::string::npos) refuse("which is not a file name.");
  return clean;
}

}  // namespace

std::map<std::string, std::string> ParseShardIndex(std::string_view json,
                                                   std::string_view extension) {
  std::map<std::string, std::string> files;
  bool has_map = false;
  WalkJson(json, "the index", [&](JsonPath path, const JsonValue& value) {
    if (path.empty() || path[0] != "weight_map") return;
    if (path.size() == 1) {
      if (value.kind != kObject) Fail(kInvalidArgument, "its weight_map is not a JSON object.");
      if (std::exchange(has_map, true)) Fail(kInvalidArgument, "weight_map appears twice.");
      return;
    }
    const std::string& tensor = path[1];
    if (value.kind != kString) {
      Fail(kInvalidArgument, "the index gives no file name for tensor ", Quote(tensor), ".");
    }
    if (!files.emplace(tensor, CleanPath(tensor, value.text)).second) {
      Fail(kInvalidArgument, "tensor ", Quote(tensor), " appears twice in the index.");
    }
    if (files.size() > kMaxTensors) {
      Fail(kOutOfRange, "there are more than ", kMaxTensors, " tensors.");
    }
  });
  if (!has_map) {
    Fail(kInvalidArgument, "it has no weight_map, so it is not a shard index. Give the model's ",
         "folder, its *", extension, ".index.json or a *", extension, " file.");
  }
  return files;
}

}  // namespace paddle_lite::io
