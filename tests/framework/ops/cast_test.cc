#include <cmath>
#include <cstring>

#include "tests/support/reference.h"

namespace paddle_lite::test {
namespace {

using enum DType;

// Every bit pattern of a narrow dtype. For a wide one: random bits, and values at and around the
// powers of two and the ties of the narrow floats.
Bytes Patterns(DType dtype) {
  Bytes bytes;
  const auto add = [&](auto value) {
    bytes.resize(bytes.size() + SizeOf(dtype));
    std::memcpy(&bytes[bytes.size() - SizeOf(dtype)], &value,
                std::min(sizeof(value), SizeOf(dtype)));
  };
  if (SizeOf(dtype) <= 2) {
    const unsigned step = dtype == kInt16 || dtype == kUInt16 ? 17 : 1;
    for (unsigned bits = 0; bits < 1U << 8 * SizeOf(dtype); bits += step) add(bits);
    return bytes;
  }
  bytes = RandomBytes(1003 * SizeOf(dtype), 1);
  for (int power = IsFloating(dtype) ? -26 : 0; power <= 64; ++power) {
    for (const Real tie :
         {0.0L, 0x1p-1L, 0x1p-3L, 0x3p-4L, 0x1p-8L, 0x3p-11L, 0xDp-4L, 0x7FFp-11L}) {
      for (const int sign : {1, -1}) {
        const Real value = sign * std::ldexp(1 + tie, power);
        std::uint64_t bits = 0;
        if (dtype == kFloat32) bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
        if (dtype == kFloat64) bits = std::bit_cast<std::uint64_t>(static_cast<double>(value));
        if (!IsFloating(dtype) && power < 63) bits = static_cast<std::int64_t>(value);
        for (const int nudge : {-1, 0, 1}) add(bits + nudge);
      }
    }
  }
  for (const double special : {0x1p-127, 0x1.7p-127, 0x1.8p-127, 0x1.7p127, 0x1.8p127, 0.0, -0.0,
                               HUGE_VAL, -HUGE_VAL, std::nan("")}) {
    if (dtype == kFloat32) {
      add(static_cast<float>(special));
    } else {
      add(special);
    }
  }
  return bytes;
}

class Casts : public OnEachBackend {
 protected:
  static Sample AllPatterns(DType dtype) {
    Bytes bytes = Patterns(PartOf(dtype));
    const auto count = static_cast<std::int64_t>(bytes.size() / SizeOf(dtype));
    return {{count}, {1}, 0, dtype, place(), std::move(bytes)};
  }
  static std::vector<Real> Values(const Tensor& tensor) {
    const Tensor host = tensor.To(kCpu);
    const auto* bytes = static_cast<const std::uint8_t*>(host.data<const void>());
    std::vector<Real> values(host.numel() * PartsIn(host.dtype()));
    const DType part = PartOf(host.dtype());
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = Decode(part, bytes + i * SizeOf(part));
    return values;
  }
};
INSTANTIATE_ON_EACH_BACKEND(Casts);

TEST_P(Casts, EveryPairMatchesTheReference) {
  for (const DType from : AllDTypes()) {
    const Sample source = AllPatterns(from);
    const std::vector<Real> before = source.Before();
    for (const DType to : AllDTypes()) {
      if (!CanCast(to, from)) continue;
      // The pairs with an integer or a complex dtype share their code across SIMD levels.
      if (GetParam().simd_target != AllBackends()[1].simd_target && is_cpu_place(place()) &&
          !(IsFloating(from) && IsFloating(to))) {
        continue;
      }
      const std::vector<Real> after = Values(source.tensor().To(to));
      const std::vector<Real> expected = ReferenceCast(before, from, to);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        if (Same(after[i], expected[i])) continue;
        FAIL() << from << " " << before[i * PartsIn(from) / PartsIn(to)] << " to " << to << " gave "
               << after[i] << " for " << expected[i];
      }
    }
  }
}

TEST_P(Casts, EverySmallFloatPatternRoundTrips) {
  for (const DType dtype : {kFloat8E4M3, kFloat8E5M2, kFloat8E8M0, kFloat8E4M3FNUZ, kFloat8E5M2FNUZ,
                            kFloat16, kBFloat16}) {
    const Sample source = AllPatterns(dtype);
    const std::vector<Real> before = source.Before();
    ASSERT_EQ(before.size(), 1U << 8 * SizeOf(dtype));
    const std::vector<Real> after = Values(source.tensor().To(kFloat32).To(dtype));
    EXPECT_TRUE(std::equal(before.begin(), before.end(), after.begin(), Same)) << dtype;
  }
}

TEST_P(Casts, TheDocumentedEdges) {
  const Tensor edges = FromVector<float>({NAN, INFINITY, -1e10F, -1.9F, 300}, place());
  EXPECT_EQ(ToVector<std::int8_t>(edges.To(kInt8)),
            std::vector<std::int8_t>({0, 127, -128, -1, 127}));
  EXPECT_EQ(ToVector<int>(edges.Slice(3, 5).To(kUInt8)), std::vector<int>({255, 44}));
  EXPECT_EQ(ToVector<float>(edges.Slice(1, 3).To(kFloat8E4M3)), std::vector<float>({448, -448}));
  EXPECT_EQ(edges.Slice(2, 3).To(kFloat16).item<float>(), -INFINITY);
  EXPECT_TRUE(edges.Slice(0, 1).To(kBool).item<bool>());
}

}  // namespace
}  // namespace paddle_lite::test
