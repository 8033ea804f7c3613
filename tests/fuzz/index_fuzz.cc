// The input is a shard index. No file that it names is opened.
#include <filesystem>

#include "framework/io/checkpoint/shard_index.h"
#include "framework/io/formats/json.h"
#include "framework/io/formats/other_formats.h"
#include "platform/base/text.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {

bool Check(std::string_view input) {
  const bool may_be_index =
      Accepts([&] { io::RefuseOtherFormats(input.substr(0, io::kSniffBytes)); });
  std::map<std::string, std::string> index;
  if (!Accepts([&] { index = io::ParseShardIndex(input, ".safetensors"); })) return false;
  Require(may_be_index, "an index is not taken for another format");

  std::string members;
  for (const auto& [tensor, file] : index) {
    const std::string path = (std::filesystem::path("/model") / file.c_str()).lexically_normal();
    Require(path == "/model/" + file && !path.ends_with('/'),
            "a shard has one spelling, within the index's folder");
    members +=
        StrCat(members.empty() ? "" : ",", io::ToJsonString(tensor), ":", io::ToJsonString(file));
  }
  Require(io::ParseShardIndex(R"({"weight_map":{)" + members + "}}", ".safetensors") == index,
          "an index reads back");
  return true;
}

}  // namespace paddle_lite::fuzz
