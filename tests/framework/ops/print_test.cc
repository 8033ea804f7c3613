#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>
#include <sstream>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

class PrintTest : public OnEachPlace {
 protected:
  // What stands before the shape.
  static std::string ValuesOf(const Tensor& tensor) {
    const std::string text = ToString(tensor);
    return text.substr(0, text.rfind(", shape=")).substr(text.find('(') + 1);
  }
  template <typename T>
  std::string Printed(std::initializer_list<T> values) const {
    return ValuesOf(FromVector(values, GetParam()));
  }
};
INSTANTIATE_ON_EACH_PLACE(PrintTest);

TEST_P(PrintTest, ShowsARowOnEachLine) {
  std::ostringstream text;
  text << FromVector({1, 2, 3, 4, 5, 6}, GetParam()).Reshape({2, 3}).Transpose(0, 1);
  EXPECT_EQ(text.str(),
            "Tensor([[1, 4],\n        [2, 5],\n        [3, 6]], shape=[3, 2], "
            "dtype=int32, place=" +
                ToString(GetParam()) + ")");
  EXPECT_EQ(ValuesOf(Full({}, 2.5, DType::kFloat32, GetParam())), "2.5");
  EXPECT_EQ(ValuesOf(Empty({1 << 30, 0}, DType::kFloat32, GetParam())), "[]");
  EXPECT_EQ(ToString(Tensor()), "Tensor(<no memory>, shape=[0])");
}

TEST_P(PrintTest, ShowsEachDTypeInItsOwnPrecision) {
  EXPECT_EQ(Printed({0.1F, -0.F, 1e30F, -INFINITY, -NAN}), "[0.1, -0, 1e+30, -inf, nan]");
  EXPECT_EQ(Printed({0.1 + 0.2}), "[0.30000000000000004]");
  EXPECT_EQ(Printed({Float16(65504), Float16(0.1)}), "[65504, 0.099976]");
  EXPECT_EQ(Printed({Float8E8M0(4)}), "[4]");
  EXPECT_EQ(Printed<std::int8_t>({-128, 65}), "[-128, 65]");
  EXPECT_EQ(Printed({UINT64_MAX}), "[18446744073709551615]");
  EXPECT_EQ(Printed({true, false}), "[true, false]");
  EXPECT_EQ(Printed<std::complex<float>>({{0.1F, 2}, {0, -1}}), "[0.1+2j, 0-1j]");
  EXPECT_EQ(ValuesOf(FromVector<std::uint8_t>({0x1F}, GetParam()).View(DType::kFloat4E2M1x2)),
            "[0x1f]");
}

TEST_P(PrintTest, ReadsOnlyTheEndsOfALargeTensor) {
  std::vector<int> values(1400);
  std::iota(values.begin(), values.end(), 0);
  const Tensor tensor = FromVector(values, GetParam());
  EXPECT_EQ(ValuesOf(tensor.Slice(0, 1000)).find("..."), std::string::npos);
  EXPECT_EQ(ValuesOf(tensor.Reshape({700, 2})),
            "[[0, 1],\n        [2, 3],\n        [4, 5],\n        ...,\n        [1394, 1395],\n"
            "        [1396, 1397],\n        [1398, 1399]]");
  EXPECT_EQ(ValuesOf(tensor[7].Expand({std::int64_t{1} << 50})), "[7, 7, 7, ..., 7, 7, 7]");
  EXPECT_EQ(std::ranges::count(ValuesOf(tensor[7].Expand(std::vector(9, 6))), '7'), 512);
}

TEST(Print, SaysWhyItCannotRead) {
  Tensor tensor = Empty({1}, DType::kFloat32, kCpu);
  EXPECT_NE(ToString(tensor.Resize({2})).find("<The tensor was resized"), std::string::npos);
}

}  // namespace
}  // namespace paddle_lite::test
