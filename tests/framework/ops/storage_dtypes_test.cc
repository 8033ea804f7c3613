// The dtypes that are only for storing and copying: what fills them, and what refuses them.
#include <cmath>

#include "tests/support/reference.h"

namespace paddle_lite::test {
namespace {

using enum DType;

constexpr DType kStorageOnly[] = {kFloat8E8M0, kFloat8E4M3FNUZ, kFloat8E5M2FNUZ, kFloat4E2M1x2};

class StorageDTypes : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(StorageDTypes);

TEST_P(StorageDTypes, ZerosClearsEveryBit) {
  for (const DType dtype : kStorageOnly) {
    const Tensor block = Full({5}, 0xFF, kUInt8, GetParam());
    Tensor view = Wrap(block.data<void>(), {4}, dtype, GetParam());
    view.Fill(0);
    view = Tensor();  // Waits for the fill.
    EXPECT_EQ(ToVector<int>(block), std::vector<int>({0, 0, 0, 0, 0xFF})) << dtype;
  }
}

TEST_P(StorageDTypes, FillRefusesWhatTheyCannotHold) {
  const auto full = [](Scalar value, DType dtype) { return Full({1}, value, dtype, GetParam()); };
  EXPECT_EQ(full(-240, kFloat8E4M3FNUZ).item<Float8E4M3FNUZ>().bits(), 0xFF);
  EXPECT_EQ(full(57344, kFloat8E5M2FNUZ).item<Float8E5M2FNUZ>().bits(), 0x7F);
  EXPECT_EQ(full(0x1p-127, kFloat8E8M0).item<Float8E8M0>().bits(), 0);
  EXPECT_EQ(full(NAN, kFloat8E8M0).item<Float8E8M0>().bits(), 0xFF);
  for (const auto& outside : {std::pair{248.0, kFloat8E4M3FNUZ},
                              {-HUGE_VAL, kFloat8E5M2FNUZ},
                              {-1, kFloat8E8M0},
                              {1e-50, kFloat8E8M0},
                              {3e38, kFloat8E8M0}}) {
    EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {ToString(outside.second)},
                       [&] { full(outside.first, outside.second); }));
  }
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"float4_e2m1fn_x2", "Fill it with 0"},
                     [&] { full(1, kFloat4E2M1x2); }));
}

TEST_P(StorageDTypes, Float4CastsToAndFromNothing) {
  const Tensor packed = Zeros({2}, kFloat4E2M1x2, GetParam());
  for (const DType dtype : AllDTypes()) {
    if (dtype == kFloat4E2M1x2) continue;
    const Tensor other = Zeros({2}, dtype, kCpu);
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {ToString(dtype), "packs two values"},
                       [&] { packed.CopyFrom(other); }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {ToString(dtype), "packs two values"},
                       [&] { packed.To(dtype); }));
  }
}

TEST(StorageDType, ArithmeticNamesItAndTheWayOut) {
  const Tensor gradient = Full({1}, 5, kFloat32, kCpu);
  for (const DType dtype : kStorageOnly) {
    const Tensor tensor = Zeros({2, 2}, dtype, kCpu);
    const std::string_view way_out = dtype == kFloat4E2M1x2 ? "Unpack it" : "Cast it to float32";
    EXPECT_TRUE(Throws(ErrorCode::kUnimplemented, {ToString(dtype), way_out},
                       [&] { Matmul(tensor, tensor); }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"position 1", ToString(dtype), way_out}, [&] {
      ClipByGlobalNorm({gradient, tensor}, 1, kCpu);
    }));
  }
  EXPECT_EQ(gradient.item<float>(), 5);
}

}  // namespace
}  // namespace paddle_lite::test
