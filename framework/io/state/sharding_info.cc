#include "framework/io/state/sharding_info.h"

#include "framework/io/formats/json.h"
#include "framework/io/formats/listing_builder.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

constexpr std::string_view kOffsetsKey = "saved_offsets";

}  // namespace

std::map<std::string, Shape> ParseShardingInfo(std::string_view json) {
  std::map<std::string, Shape> all;
  Shape* offsets = nullptr;
  WalkJson(json, kShardingInfoKey, [&](JsonPath path, const JsonValue& value) {
    if (path.size() < 2 || path[1] != kOffsetsKey) return;
    const bool starts = path.size() == 2;
    if (value.kind != (starts ? JsonValue::Kind::kArray : JsonValue::Kind::kCount) ||
        (starts && all.contains(path[0]))) {
      Fail(ErrorCode::kInvalidArgument, "the ", kOffsetsKey, " of tensor ", Quote(path[0]),
           " are not one list of integers from 0 to 2^63 - 1.");
    }
    if (starts) {
      offsets = &all[path[0]];
    } else {
      CheckRank(path[0], offsets->size() + 1);
      offsets->push_back(value.count);
    }
  });
  return all;
}

std::string RenderShardingInfo(const std::map<std::string, Shape>& all) {
  std::string json;
  for (const auto& [name, offsets] : all) {
    json += StrCat(json.empty() ? "" : ",", ToJsonString(name), R"(:{")", kOffsetsKey, R"(":)",
                   offsets, "}");
  }
  return StrCat("{", json, "}");
}

}  // namespace paddle_lite::io
