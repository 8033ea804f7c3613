#include "tools/commands/load/verify.h"

#include <limits>

#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

class Verify : public OnEachPlace {
 protected:
  testing::AssertionResult Fails(const Model& loaded,
                                 std::initializer_list<std::string_view> words) const {
    return Throws(ErrorCode::kPreconditionNotMet, words,
                  [&] { tools::Verify(index_, Upload(loaded, GetParam()), [](std::size_t) {}); });
  }

  const TempFolder folder_;
  const Model model_ = {Random("a", "I32", {2, 3}), Random("b", "U8", {2 * kMiB + 1}),
                        Random("c", "F32", {0})};
  const std::string index_ = WriteShards(folder_, model_, 2);
};
INSTANTIATE_ON_EACH_PLACE(Verify);

TEST_P(Verify, ComparesEveryByte) {
  std::size_t compared = 0;
  tools::Verify(index_, Upload(model_, GetParam()), [&](std::size_t done) { compared = done; });
  EXPECT_EQ(compared, 24 + 2 * kMiB + 1);
}

TEST_P(Verify, FindsAFlippedBit) {
  for (const std::size_t at : {std::size_t{0}, kMiB - 1, kMiB, 2 * kMiB}) {
    Model loaded = model_;
    loaded[1].bytes[at] ^= 0x10;
    EXPECT_TRUE(Fails(loaded, {"'b'", "part-1", "byte " + std::to_string(at) + "."}));
  }
}

TEST_P(Verify, CastsTheFileToo) {
  const std::string path =
      folder_.Write("floats", Encode({Random("w", "F32", {600'000}), model_[0]}));
  const Tensors loaded = LoadSafetensors(path, GetParam(), {.dtype = DType::kBFloat16});
  const auto verify = [&](DType dtype) {
    tools::Verify(
        path, loaded, [](std::size_t) {}, dtype);
  };
  verify(DType::kBFloat16);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'w' is bfloat16"},
                     [&] { verify(DType::kFloat16); }));
  loaded.at("w").Slice(599'999, 600'000).Fill(std::numeric_limits<double>::quiet_NaN());
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'w'", "byte 119999"},
                     [&] { verify(DType::kBFloat16); }));
}

TEST_P(Verify, WantsQuantisedTensorsAsStored) {
  const std::string path = folder_.Write(
      "scaled", Encode({Random("a.weight", "F8_E4M3", {2}), Random("a.weight_scale", "F32", {})}));
  Tensors loaded = LoadSafetensors(path, GetParam());
  const auto verify = [&] {
    tools::Verify(
        path, loaded, [](std::size_t) {}, DType::kBFloat16);
  };
  EXPECT_NO_THROW(verify());
  loaded["a.weight"] = loaded["a.weight"].To(GetParam(), DType::kBFloat16);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'a.weight' is bfloat16"}, verify));
}

TEST_P(Verify, FindsATensorThatOnlyAShardLists) {
  folder_.Write("part-1.safetensors", Encode({model_[1], Random("draft_head", "U8", {1})}));
  EXPECT_TRUE(Fails(model_, {"3 tensors", "has 4"}));
}

TEST_P(Verify, FindsAWrongShapeDTypeOrName) {
  const std::string& bytes = model_[0].bytes;
  EXPECT_TRUE(Fails({{"a", "I32", {3, 2}, bytes}, model_[1], model_[2]}, {"'a'", "[3, 2]"}));
  EXPECT_TRUE(Fails({{"a", "F32", {2, 3}, bytes}, model_[1], model_[2]}, {"'a'", "float32"}));
  EXPECT_TRUE(Fails({{"z", "I32", {2, 3}, bytes}, model_[1], model_[2]}, {"'a' is not loaded"}));
  EXPECT_TRUE(Fails({model_[0], model_[1]}, {"2 tensors", "has 3"}));
}

}  // namespace
}  // namespace paddle_lite::test
