// Host tensors whose address is no multiple of their element's size. UBSan checks the kernels.
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using Values = std::vector<double>;

// Small whole numbers, which every dtype holds, as do their sums and products.
Tensor Counting(const Shape& dims, DType dtype, int seed = 0) {
  Values values(Empty(dims, kUInt8, kCpu).numel());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>((i + seed) % 5);
  return FromVector(values, kCpu).Reshape(dims).To(dtype);
}

// A copy of a contiguous CPU tensor, at an odd address.
Tensor Unaligned(const Tensor& source) {
  const auto bytes = std::make_shared<std::vector<char>>(source.nbytes() + 1);
  std::memcpy(bytes->data() + 1, source.data<const void>(), source.nbytes());
  return Wrap(bytes->data() + 1, source.dims(), source.dtype(), kCpu,
              {.deleter = [bytes](void*) {}});
}

// Read with no kernel.
Values ValuesOf(const Tensor& contiguous) {
  const Tensor aligned = Empty(contiguous.dims(), contiguous.dtype(), kCpu);
  std::memcpy(aligned.data<void>(), contiguous.data<const void>(), contiguous.nbytes());
  return ToVector<double>(aligned);
}

// Dense, with long runs, with short ones, and transposed. The first is longer than any buffer.
const Shape kDims = {37, 45};
Tensor View(const Tensor& tensor, int layout) {
  if (layout == 0) return tensor;
  if (layout == 3) return tensor.Transpose(0, 1);
  return tensor.Slice(1, layout == 1 ? 44 : 3, 1);
}
constexpr int kLayouts = 4;

class UnalignedCopy : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(UnalignedCopy);

TEST_P(UnalignedCopy, GoesBothWaysWithAnyCast) {
  for (const DType dtype : {kBFloat16, kInt32, kFloat32, kFloat64}) {
    for (const DType other : {dtype, kFloat16}) {
      for (int layout = 0; layout < kLayouts; ++layout) {
        const Tensor expected = Counting(kDims, dtype);
        const Tensor tensor = Unaligned(expected);
        EXPECT_EQ(ToVector<double>(View(tensor, layout).To(GetParam(), other).Clone()),
                  ToVector<double>(View(expected, layout)));
        const Tensor source = Counting(View(tensor, layout).dims(), other, 2).To(GetParam());
        View(tensor, layout).CopyFrom(source);
        View(expected, layout).CopyFrom(source);
        EXPECT_EQ(ValuesOf(tensor), ValuesOf(expected)) << dtype << " " << other << " " << layout;
      }
    }
  }
}

TEST(UnalignedTensor, IsFilledMeasuredAndClipped) {
  for (const DType dtype : {kFloat16, kFloat32, kFloat64}) {
    for (int layout = 0; layout < kLayouts; ++layout) {
      const Tensor expected = Counting(kDims, dtype);
      const Tensor tensor = Unaligned(expected);
      double squares = 0;
      for (const double value : ToVector<double>(View(expected, layout))) squares += value * value;
      EXPECT_FLOAT_EQ(ClipByGlobalNorm({View(tensor, layout)}, 3, kCpu).item<float>(),
                      static_cast<float>(std::sqrt(squares)));
      ClipByGlobalNorm({View(expected, layout)}, 3, kCpu);
      EXPECT_EQ(ValuesOf(tensor), ValuesOf(expected));
      View(tensor, layout).Fill(0.1);
      View(expected, layout).Fill(0.1);
      EXPECT_EQ(ValuesOf(tensor), ValuesOf(expected));
    }
  }
}

TEST(UnalignedTensor, IsMultiplied) {
  const Tensor a = Counting({3, 4}, kFloat32);
  const Tensor b = Counting({4, 2}, kFloat32, 1);
  const Tensor out = Unaligned(Counting({3, 2}, kFloat32));
  Matmul(Unaligned(a), Unaligned(b), {.out = out});
  EXPECT_EQ(ValuesOf(out), ValuesOf(Matmul(a, b)));
}

TEST(UnalignedTensor, GivesNoTypedPointer) {
  const Tensor tensor = Unaligned(Counting({2}, kFloat32));
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"not aligned to 4 bytes", "Clone"},
                     [&] { tensor.data<const float>(); }));
}

// Calls `call` with tensors that are aligned, and again with ones that are not.
void ExpectTheSameResult(const std::function<Tensor(const std::function<Tensor(Tensor)>&)>& call) {
  const Values expected = ValuesOf(call([](Tensor tensor) { return tensor; }));
  EXPECT_EQ(ValuesOf(call(Unaligned)), expected);
}

TEST(UnalignedTensor, TakesPartInCollectives) {
  OnRanks(Exactly(2), [](const ProcessGroup& group) {
    const int seed = group.rank();
    ExpectTheSameResult([&](const auto& place) {
      Tensor part = place(Counting({3, 5}, kFloat64, seed));
      const Tensor whole = place(Counting({6, 5}, kFloat64));
      group.AllReduce(part);
      group.AllGather(whole, part);
      group.Reduce(whole, 1);
      group.ReduceScatter(part, whole, ReduceOp::kMax);
      group.Broadcast(part, 1);
      return part;
    });
    for (const bool pipelined : {false, true}) {
      ExpectTheSameResult([&](const auto& place) {
        const Tensor a = Counting({4, 2}, kFloat8E4M3, seed);
        const Tensor b = Counting({2, 3}, kFloat8E4M3);
        const FusedMatmulOptions options = {.a_scale = place(Counting({4, 1}, kFloat32, 1)),
                                            .b_scales = {place(Counting({1, 3}, kFloat32, 1))},
                                            .pipelined = pipelined};
        const Tensor joined = place(Counting({8, 3}, kFloat32));
        Tensor part = place(Counting({4, 5}, kFloat32));
        AllGatherMatmul({joined}, a, {b}, group, options);
        MatmulReduceScatter(part, joined, place(Counting({3, 5}, kFloat32)), group, ReduceOp::kSum,
                            {.pipelined = pipelined});
        return part;
      });
    }
  });
}

}  // namespace
}  // namespace paddle_lite::test
