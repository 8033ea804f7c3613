// Headers and shard indexes as text.
#include "framework/io/formats/safetensors/header.h"

#include <random>

#include "framework/io/checkpoint/shard_index.h"
#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

using enum ErrorCode;
using io::ParseHeader;

std::map<std::string, std::string> ParseShardIndex(std::string_view json) {
  return io::ParseShardIndex(json, ".safetensors");
}

std::string ListedTensor(const std::string& name, const std::string& dtype,
                         const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":)" + dtype + R"(,"shape":)" + shape + R"(,"data_offsets":)" +
         offsets + "}";
}

std::string ByteEntry(const std::string& name, int begin, int end) {
  return ListedTensor(name, R"("U8")", "[" + std::to_string(end - begin) + "]",
                      "[" + std::to_string(begin) + "," + std::to_string(end) + "]");
}

struct Refusal {
  std::string json;
  std::string_view words;
  ErrorCode code = kInvalidArgument;
};

TEST(FileListing, TakesAnyOrderSpacingAndExtraFields) {
  const io::FileListing header = ParseHeader(R"( {
      "z\u00e9": {"data_offsets": [0, 12], "note": {"shape": [true]}, "shape": [1, 3], "dtype": "F32"},
      "__metadata__": {"": "", "dtype": "x"},
      "": {"shape": [], "dtype": "I16", "data_offsets": [12, 14]},
      "empty": {"shape": [5, 0], "dtype": "F64", "data_offsets": [12, 12]}}   )",
                                             14);
  ASSERT_EQ(header.tensors.size(), 3);
  EXPECT_EQ(header.tensors[0].offset, 12);
  EXPECT_EQ(header.tensors[0].dims, Shape{});
  EXPECT_EQ(header.tensors[1].bytes, 0);
  EXPECT_EQ(header.tensors[2].name, "zé");
  EXPECT_EQ(header.tensors[2].dims, Shape({1, 3}));
  EXPECT_EQ(header.metadata, (io::Metadata{{"", ""}, {"dtype", "x"}}));
  EXPECT_TRUE(ParseHeader(R"({"__metadata__":null})", 0).metadata.empty());
}

TEST(FileListing, RefusesABadEntryByName) {
  const std::string f32 = R"("F32")";
  for (const Refusal& bad : std::vector<Refusal>{
           {R"("w":4)", "JSON object"},
           {R"("w":{"shape":[1],"data_offsets":[0,4]})", "no dtype"},
           {R"("w":{"dtype":"F32","data_offsets":[0,4]})", "no shape"},
           {R"("w":{"dtype":"F32","shape":[1]})", "no data_offsets"},
           {R"("w":{"dtype":"F32","dtype":"I32"})", "two dtypes"},
           {R"("w":{"shape":[],"shape":[1]})", "two shapes"},
           {R"("w":{"data_offsets":[0],"data_offsets":[4]})", "data_offsets twice"},
           {ListedTensor("w", "[]", "[1]", "[0,4]"), "not a string"},
           {ListedTensor("w", R"("F8_E3M4")", "[4]", "[0,4]"), "'F8_E3M4'", kUnimplemented},
           {ListedTensor("w", R"("f32")", "[1]", "[0,4]"), "'f32'", kUnimplemented},
           {ListedTensor("w", f32, "[1,1,1,1,1,1,1,1,1,1]", "[0,4]"), "rank", kUnimplemented},
           {ListedTensor("w", f32, "1", "[0,4]"), "list of integers"},
           {ListedTensor("w", f32, "[-1]", "[0,4]"), "list of integers"},
           {ListedTensor("w", f32, "[1.0]", "[0,4]"), "list of integers"},
           {ListedTensor("w", f32, "[[1]]", "[0,4]"), "list of integers"},
           {ListedTensor("w", f32, "[9223372036854775808]", "[0,4]"), "list of integers"},
           {ListedTensor("w", f32, "[4611686018427387905]", "[0,4]"), "overflows"},
           {ListedTensor("w", f32, "[0,4294967296,4294967296]", "[0,0]"), "overflows"},
           {ListedTensor("w", f32, "[2]", "[0,4]"), "takes 8 bytes"},
           {ListedTensor("w", f32, "[1]", "[4,0]"), "begin and an end"},
           {ListedTensor("w", f32, "[0]", "[0]"), "begin and an end"},
           {ListedTensor("w", f32, "[1]", "[0,4,8]"), "begin and an end"},
           {ListedTensor("w", f32, "[1]", R"([0,"4"])"), "begin and an end"},
           {ByteEntry("w", 0, 2) + "," + ByteEntry("w", 2, 4), "appears twice"},
           {ByteEntry("v", 0, 3) + "," + ByteEntry("w", 2, 4), "overlaps 'v'"},
           {ByteEntry("v", 0, 1) + "," + ByteEntry("w", 3, 4), "hole of 2 bytes"}}) {
    EXPECT_TRUE(Throws(bad.code, {"'w'", bad.words}, [&] { ParseHeader("{" + bad.json + "}", 4); }))
        << bad.json;
  }
}

TEST(FileListing, RefusesWhatIsWrongAsAWhole) {
  for (const Refusal& bad : std::vector<Refusal>{
           {"", "not valid JSON"},
           {"[]", "not a JSON object"},
           {"{} {}", "not valid JSON at byte 4"},
           {std::string("{}\0{", 4), "byte 3 is zero"},
           {"{\"\xff\":1}", "UTF-8"},
           {R"({"w":{"extra":)" + std::string(100'000, '['), "more than 64 deep"},
           {"{" + std::string(1'000'000, '\n') + "x", "in a row", kOutOfRange},
           {R"({"__metadata__":[]})", "not a JSON object"},
           {R"({"__metadata__":{"step":7}})", "'step' is not a string"},
           {R"({"__metadata__":{"a":"","a":""}})", "'a' appears twice"},
           {R"({"__metadata__":{},"__metadata__":{}})", "appears twice"},
           {R"({"\u001b[2J":1})", R"('\x1b[2J')"},
           {"{" + ByteEntry("w", 0, 5) + "}", "truncated: it has 4 of the 5 bytes"},
           {"{" + ByteEntry("w", 0, 1) + "}", "3 trailing bytes"}}) {
    EXPECT_TRUE(Throws(bad.code, {bad.words}, [&] { ParseHeader(bad.json, 4); }))
        << bad.json.substr(0, 80);
  }
}

TEST(FileListing, DamagedTextIsRefusedOrStaysWithinTheData) {
  const std::string good = "{" + ByteEntry("a", 0, 10) + R"(,"__metadata__":{"k":"v"},)" +
                           ListedTensor("b", R"("F32")", "[2,5]", "[10,50]") + "}";
  constexpr std::string_view kLetters = "{}[],:\"0159-.e\\ ";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string json = good;
    json.replace(random() % json.size(), random() % 3, random() % 3,
                 kLetters[random() % kLetters.size()]);
    try {
      std::size_t total = 0;
      for (const io::ListedTensor& entry : ParseHeader(json, 50).tensors) {
        EXPECT_LE(entry.offset + entry.bytes, 50) << json;
        total += entry.bytes;
      }
      EXPECT_EQ(total, 50) << json;
      ++accepted;
    } catch (const Error& error) {
      EXPECT_LT(std::string_view(error.what()).size(), 400) << json;
    }
  }
  EXPECT_GT(accepted, 0);
}

TEST(FileListing, TakesAHundredThousandTensors) {
  std::string json = "{" + ByteEntry("0", 0, 1);
  for (int i = 1; i < 100'000; ++i) json += "," + ByteEntry(std::to_string(i), i, i + 1);
  const io::FileListing header = ParseHeader(json + "}", 100'000);
  ASSERT_EQ(header.tensors.size(), 100'000);
  EXPECT_EQ(header.tensors.back().offset, 99'999);
}

TEST(FileListing, LimitsAStringAsItIsSpelledAndSavesNoLongerOne) {
  // The quote takes two bytes, and does not end the string. Nor does the backslash hide the end.
  io::FileListing header = {
      .metadata = {{"a", "\\"}, {"k", '"' + std::string(32'000'000 - 2, 'x')}}};
  std::string json = io::RenderHeader(header).substr(8);
  EXPECT_TRUE(ParseHeader(json, 0).metadata == header.metadata);
  json.insert(100, "x");
  EXPECT_TRUE(
      Throws(kOutOfRange, {"more than 32000000 bytes, at byte 31"}, [&] { ParseHeader(json, 0); }));
  header.metadata["k"] += 'x';
  EXPECT_TRUE(Throws(kOutOfRange, {"32000001", "32000000"}, [&] { io::RenderHeader(header); }));
}

TEST(FileListing, PaddingMayBeOfAnyLength) {
  EXPECT_EQ(
      ParseHeader("{" + ByteEntry("w", 0, 4) + "}" + std::string(2 * kMiB, ' '), 4).tensors.size(),
      1);
}

TEST(ShardIndex, NestsToTheLimit) {
  const auto nested = [](std::size_t arrays) {
    return R"({"weight_map":{},"x":)" + std::string(arrays, '[') + std::string(arrays, ']') + "}";
  };
  EXPECT_TRUE(ParseShardIndex(nested(63)).empty());
  EXPECT_TRUE(Throws(kInvalidArgument, {"64 deep"}, [&] { ParseShardIndex(nested(64)); }));
}

TEST(ShardIndex, ReadsOnlyTheWeightMap) {
  EXPECT_EQ(ParseShardIndex(R"({"metadata": {"weight_map": 1, "total_size": 1e99},
                                "weight_map": {"a": "./x", "b": "sub//y..z"}})"),
            (std::map<std::string, std::string>{{"a", "x"}, {"b", "sub/y..z"}}));
}

TEST(ShardIndex, RefusesWhatIsNotOne) {
  for (const Refusal& bad : std::vector<Refusal>{
           {R"({"model_type":"gpt2"})", "no weight_map"},
           {R"({"weight_map":[]})", "not a JSON object"},
           {R"({"weight_map":{},"weight_map":{}})", "twice"},
           {R"({"weight_map":{"w":"a",}})", "line 1, column 24"},
           {R"({"weight_map":{"w":["a"]}})", "no file name for tensor 'w'"},
           {R"({"weight_map":{"w":"a","w":"b"}})", "'w' appears twice"},
           {R"({"weight_map":{"w":"../a"}})", "'../a', which leaves"},
           {R"({"weight_map":{"w":"sub/../../a"}})", "leaves"},
           {R"({"weight_map":{"w":"/a"}})", "leaves"},
           {R"({"weight_map":{"w":""}})", "not a file name"},
           {R"({"weight_map":{"w":"a\u0000b"}})", "not a file name"},
           {R"({"weight_map":{"w":")" + std::string(5000, 'a') + "\"}}", "too long"}}) {
    EXPECT_TRUE(Throws(bad.code, {bad.words}, [&] { ParseShardIndex(bad.json); })) << bad.json;
  }
}

}  // namespace
}  // namespace paddle_lite::test
