// What is particular to complex tensors. Their casts and strides are tested with the other dtypes'.
#include <array>
#include <complex>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

static_assert(DTypeOf<Complex64>() == kComplex64 && DTypeOf<const Complex128>() == kComplex128);

class ComplexTensors : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(ComplexTensors);

TEST_P(ComplexTensors, HoldStdComplex) {
  const Tensor tensor = FromVector<Complex64>({{1, -2}, {3, 4}}, GetParam());
  EXPECT_EQ(ToVector<Complex128>(tensor), std::vector<Complex128>({{1, -2}, {3, 4}}));
  EXPECT_EQ(tensor.Slice(1, 2).item<Complex64>(), Complex64(3, 4));
  EXPECT_EQ(tensor.To(kCpu).data<const Complex64>()[0], Complex64(1, -2));
  EXPECT_EQ(Full({}, 0.1, kComplex128, GetParam()).item<Complex128>(), Complex128(0.1, 0));
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"complex64"}, [&] { tensor.Fill(1e39); }));
}

TEST_P(ComplexTensors, DoNotCastToReal) {
  const Tensor tensor = FromVector<Complex64>({{1, -2}}, GetParam());
  const Tensor real = Full({1}, 7, kFloat32, GetParam());
  const auto refused = [](const std::function<void()>& call) {
    return Throws(ErrorCode::kInvalidArgument, {"complex64 to ", "imaginary part"}, call);
  };
  EXPECT_TRUE(refused([&] { real.CopyFrom(tensor); }));
  EXPECT_TRUE(refused([&] { tensor.To(kCpu, kBool); }));
  EXPECT_TRUE(refused([&] { tensor.ToAsync(GetParam(), kFloat64, ContextStream(GetParam())); }));
  EXPECT_TRUE(refused([&] { tensor.item<double>(); }));
  EXPECT_TRUE(refused([&] { ToVector<float>(tensor.Slice(0, 0)); }));
  EXPECT_EQ(real.item<float>(), 7);
}

// As a std::complex after one of its parts in a struct is.
template <typename Part>
void CheckAlignedOnlyForAPart() {
  using Element = std::complex<Part>;
  constexpr std::int64_t kSide = 40;
  alignas(64) std::array<Part, 2 * kSide* kSide + 1> parts = {};
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = static_cast<Part>(i);
  Tensor tensor = Wrap(&parts[1], {kSide, kSide}, DTypeOf<Element>(), kCpu);
  EXPECT_EQ(tensor.data<Element>()[1], Element(3, 4));
  EXPECT_EQ(tensor.mutable_data<Element>(kCpu), tensor.data<Element>());
  EXPECT_EQ(GlobalNorm({tensor.Reshape({-1}).Slice(1, 2)}, kCpu, {.p = 1}).item<float>(), 5);
  for (const Place place : {kCpu, kGpu0}) {
    if (!Exists(place)) continue;
    EXPECT_EQ(ToVector<Complex128>(tensor.Transpose(0, 1).CopyTo(place))[kSide], Complex128(3, 4));
  }
  tensor.Fill(2);
  EXPECT_EQ(ToVector<Element>(tensor), std::vector<Element>(kSide * kSide, 2));
  EXPECT_EQ(parts[0], 0);

  const Tensor shifted =
      Wrap(reinterpret_cast<std::byte*>(parts.data()) + 1, {1}, DTypeOf<Element>(), kCpu);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {StrCat("to ", sizeof(Part), " bytes")},
                     [&] { shifted.data<Element>(); }));
}

TEST(ComplexTensor, HostMemoryNeedsOnlyThePartsAlignment) {
  CheckAlignedOnlyForAPart<float>();
  CheckAlignedOnlyForAPart<double>();
}

TEST(ComplexTensor, DeviceMemoryNeedsTheElementsAlignment) {
  SKIP_WITHOUT(kGpu0);
  Tensor parts = Zeros({4}, kFloat64, kGpu0).Slice(1, 4);
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"16 bytes"},
                     [&] { Wrap(parts.data<double>(), {1}, kComplex128, kGpu0); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"16 bytes"},
                     [&] { parts.mutable_data<Complex128>({1}, kGpu0); }));
}

TEST(ComplexTensor, SoDoesHostMemoryThatAnOffloaderCouldMoveThere) {
  Tensor parts = Zeros({4}, kFloat64, kCpu).Slice(1, 4);
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"16 bytes"},
                     [&] { parts.mutable_data<Complex128>({1}, kCpu); }));
}

TEST(ComplexTensor, IsOffloadedAndReloaded) {
  const Place home = Exists(kGpu0) ? kGpu0 : kCpu;
  const std::vector<Complex128> values = {{1, -2}, {3, 4}, {5, 6}};
  const Tensor tensor = FromVector(values, home);
  const Tensor last = tensor.Slice(2, 3);
  Offloader offloader;
  offloader.Add("state", tensor);
  offloader.Offload({"state"}, kPinned);
  EXPECT_EQ(last.place(), kPinned);
  EXPECT_EQ(last.item<Complex128>(), values[2]);
  offloader.Reload({"state"});
  EXPECT_EQ(ToVector<Complex128>(tensor), values);
}

TEST(ComplexTensor, MatmulRefusesIt) {
  const Tensor tensor = Zeros({2, 2}, kComplex64, kCpu);
  EXPECT_TRUE(Throws(ErrorCode::kUnimplemented, {"not complex64", "real tensors"},
                     [&] { Matmul(tensor, tensor); }));
}

}  // namespace
}  // namespace paddle_lite::test
