// What LoadOptions::dtype does to quantised tensors and their scales.
#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

class QuantisedLoad : public OnEachPlace {
 protected:
  const TempFolder folder_;
};
INSTANTIATE_ON_EACH_PLACE(QuantisedLoad);

Stored Scale(const std::string& name, float value) {
  return {name, "F32", {}, std::string(reinterpret_cast<const char*>(&value), sizeof(value))};
}

TEST_P(QuantisedLoad, KeepsWeightsAndScalesAsStored) {
  const Model model = {{"a.weight", "F8_E4M3", {2}, "\x7e\xf6"},  // 448 and -224.
                       Scale("a.weight_scale", 6.9196e-5F),
                       Scale("a.input_scale", 2e-8F),
                       Random("gptq.qweight", "I32", {2}),
                       Random("gptq.scales", "F16", {2}),
                       Random("fp4.weight", "U8", {2}),
                       Random("fp4.weight_scale", "F8_E4M3", {2}),
                       Scale("fp4.weight_scale_2", 1e-9F),
                       Random("nf4.weight", "U8", {2}),
                       Scale("nf4.weight.absmax", 0.1F),
                       Random("upscale", "F8_E5M2", {2}),
                       Scale("upscale_scale_inv", 0.1F),
                       Random("int8.weight", "I8", {2}),
                       Scale("int8.SCB", 0.1F),
                       Random("mlx.weight", "U32", {2}),
                       Scale("mlx.biases", 0.1F)};
  const SafetensorsReader reader(WriteShards(folder_, model, 3));
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    EXPECT_TRUE(Holds(reader.ReadAll(GetParam(), {.dtype = dtype}), model, GetParam()));
    EXPECT_EQ(reader.Read("a.input_scale", GetParam(), {.dtype = dtype}).item<float>(), 2e-8F);
    EXPECT_EQ(reader.ReadSlice("a.weight", {1, 2}, GetParam(), {.dtype = dtype}).dtype(),
              DType::kFloat8E4M3);
  }
}

TEST_P(QuantisedLoad, CastsAllOtherFloatingTensors) {
  const Model model = {
      Random("a.weight", "F8_E4M3", {2}),   Scale("a.weight_scale", 2),
      Random("a.bias", "F32", {2}),         Random("a.norm.scale", "F32", {2}),
      Random("masked.mask", "BOOL", {2}),   Random("masked.scale", "F32", {2}),
      Random("norm.scale", "F8_E4M3", {2}), Random("scale.weight", "F8_E4M3", {2}),
      Random("scale.bias", "F32", {2}),     {"unscaled.weight", "F8_E4M3", {2}, "\x7e\xf6"}};
  const Tensors loaded =
      LoadSafetensors(folder_.Write("m", Encode(model)), GetParam(), {.dtype = DType::kBFloat16});
  for (const char* name :
       {"a.bias", "a.norm.scale", "masked.scale", "norm.scale", "scale.weight", "scale.bias"}) {
    EXPECT_EQ(loaded.at(name).dtype(), DType::kBFloat16) << name;
  }
  EXPECT_EQ(loaded.at("a.weight").dtype(), DType::kFloat8E4M3);
  const std::vector<BFloat16> widened = ToVector<BFloat16>(loaded.at("unscaled.weight"));
  EXPECT_EQ(static_cast<float>(widened[0]), 448);
  EXPECT_EQ(static_cast<float>(widened[1]), -224);
}

}  // namespace
}  // namespace paddle_lite::test
