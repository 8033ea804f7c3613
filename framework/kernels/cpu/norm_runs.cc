#include "framework/kernels/cpu/norm_runs.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "framework/kernels/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "framework/kernels/cpu/norm_runs.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/contrib/math/math-inl.h>

#include "framework/kernels/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace paddle_lite::kernels::cpu::HWY_NAMESPACE {

using Index = std::int64_t;
using Doubles = hn::ScalableTag<double>;
using Vector = hn::Vec<Doubles>;

constexpr Index kMostLanes = HWY_MAX_BYTES / sizeof(double);

template <typename T>
HWY_INLINE Vector LoadDoubles(const T* from) {
  if constexpr (std::is_same_v<T, double>) {
    return hn::LoadU(Doubles(), from);
  } else {
    return hn::PromoteTo(Doubles(), LoadFloats(hn::Rebind<float, Doubles>(), from));
  }
}

// Each folds values into an accumulator that starts at zero, and to which a zero adds nothing.
struct Squares {
  static HWY_INLINE Vector Add(Vector sum, Vector x) { return hn::MulAdd(x, x, sum); }
  static HWY_INLINE Vector Merge(Vector a, Vector b) { return hn::Add(a, b); }
  static HWY_INLINE double Total(Vector sum) { return hn::GetLane(hn::SumOfLanes(Doubles(), sum)); }
};

struct Magnitudes : Squares {
  static HWY_INLINE Vector Add(Vector sum, Vector x) { return hn::Add(sum, hn::Abs(x)); }
};

// As integers, magnitudes keep their order and NaN is the largest.
struct Largest {
  using Integers = hn::RebindToSigned<Doubles>;
  static HWY_INLINE Vector Add(Vector most, Vector x) { return Merge(most, hn::Abs(x)); }
  static HWY_INLINE Vector Merge(Vector a, Vector b) {
    return hn::BitCast(Doubles(), hn::Max(hn::BitCast(Integers(), a), hn::BitCast(Integers(), b)));
  }
  static HWY_INLINE double Total(Vector most) {
    return std::bit_cast<double>(
        hn::GetLane(hn::MaxOfLanes(Integers(), hn::BitCast(Integers(), most))));
  }
};

// Each 32 bits of bfloat16 are two floats for a shift and a mask, with no shuffle.
template <typename T>
constexpr bool kLoadsPairs = std::is_same_v<T, BFloat16>&& HWY_TARGET != HWY_SCALAR;

// Folds in one vector's elements, or two vectors' with kLoadsPairs.
template <typename Fold, typename T, typename D = Doubles>
HWY_INLINE Vector AddStep(Vector sum, const T* from) {
  if constexpr (kLoadsPairs<T>) {
    const hn::Rebind<std::uint32_t, D> words;
    const hn::Rebind<float, D> floats;
    const auto pairs =
        hn::BitCast(words, hn::LoadU(hn::Repartition<std::uint16_t, decltype(floats)>(),
                                     reinterpret_cast<const std::uint16_t*>(from)));
    sum = Fold::Add(sum, hn::PromoteTo(D(), hn::BitCast(floats, hn::ShiftLeft<16>(pairs))));
    return Fold::Add(
        sum, hn::PromoteTo(D(), hn::BitCast(floats, hn::And(pairs, hn::Set(words, 0xFFFF0000)))));
  } else {
    return Fold::Add(sum, LoadDoubles(from));
  }
}

// AddStep at two places of a run, which also asks for what follows each. The conversions to double
// leave room for too few loads in flight otherwise. A prefetch past the run's end is harmless.
template <typename Fold, typename T>
HWY_INLINE Vector AddTwoSteps(Vector sum, const T* first, const T* second) {
  constexpr std::uintptr_t kBytesAhead = 512;
  // NOLINTBEGIN(performance-no-int-to-ptr)
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(first) + kBytesAhead));
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(second) + kBytesAhead));
  // NOLINTEND(performance-no-int-to-ptr)
  return AddStep<Fold>(AddStep<Fold>(sum, first), second);
}

// It reads eight parts of the run side by side, since few streams leave a core's prefetcher idle.
template <typename Fold, typename T>
double Reduce(const T* data, Index count) {
  const auto lanes = static_cast<Index>(hn::Lanes(Doubles()));
  const Index step = kLoadsPairs<T> ? 2 * lanes : lanes;
  const Index part = count / (8 * step) * step;
  Vector a = hn::Zero(Doubles());
  Vector b = a;
  Vector c = a;
  Vector d = a;
  for (const T* from = data; from != data + part; from += step) {
    a = AddTwoSteps<Fold>(a, from, from + part);
    b = AddTwoSteps<Fold>(b, from + 2 * part, from + 3 * part);
    c = AddTwoSteps<Fold>(c, from + 4 * part, from + 5 * part);
    d = AddTwoSteps<Fold>(d, from + 6 * part, from + 7 * part);
  }
  Index i = 8 * part;
  for (; i + lanes <= count; i += lanes) a = Fold::Add(a, LoadDoubles(data + i));
  if (i < count) {
    T padded[kMostLanes] = {};
    std::memcpy(padded, data + i, (count - i) * sizeof(T));
    b = Fold::Add(b, LoadDoubles(padded));
  }
  return Fold::Total(Fold::Merge(Fold::Merge(a, b), Fold::Merge(c, d)));
}

// `values` is padded with zeros to whole vectors. The logarithms are subtracted, since the quotient
// of two doubles can underflow where its p-th power is far from negligible.
PartialNorm SumPowers(const double* values, Index count, double p) {
  const Doubles d;
  const double scale = Reduce<Largest>(values, count);
  if (scale == 0) return {};
  if (!std::isfinite(scale)) return {1, scale};
  const Vector log_scale = hn::Log(d, hn::Set(d, scale));
  Vector sum = hn::Zero(d);
  for (Index i = 0; i < count; i += static_cast<Index>(hn::Lanes(d))) {
    const Vector x = hn::Abs(hn::LoadU(d, values + i));
    const Vector exponent = hn::Mul(hn::Set(d, p), hn::Sub(hn::Log(d, x), log_scale));
    const Vector bounded = hn::Min(hn::Max(exponent, hn::Set(d, -700)), hn::Zero(d));
    sum = hn::Add(sum, hn::IfThenZeroElse(hn::Eq(x, hn::Zero(d)), hn::Exp(d, bounded)));
  }
  return {scale, Squares::Total(sum)};
}

template <typename T>
PartialNorm NormOf(const void* run, Index count, double p) {
  const auto* data = static_cast<const T*>(run);
  if (p == 2) return {0, Reduce<Squares>(data, count)};
  if (p == 1) return {0, Reduce<Magnitudes>(data, count)};
  if (p == kInfinity) return {0, Reduce<Largest>(data, count)};
  constexpr Index kPiece = 1024;
  double values[kPiece + kMostLanes];
  PartialNorm norm;
  for (Index done = 0; done < count; done += kPiece) {
    const Index size = std::min(kPiece, count - done);
    for (Index i = 0; i < size; ++i) values[i] = Convert<double>(data[done + i]);
    std::fill_n(values + size, kMostLanes, 0.0);
    norm = Combine(norm, SumPowers(values, size, p), p);
  }
  return norm;
}

template <typename T>
void ScaleBy(void* run, Index count, double factor) {
  auto* data = static_cast<T*>(run);
  if constexpr (std::is_same_v<T, double>) {
    for (Index i = 0; i < count; ++i) data[i] *= factor;
  } else {
    const hn::ScalableTag<float> d;
    const auto lanes = static_cast<Index>(hn::Lanes(d));
    const auto narrow = static_cast<float>(factor);
    Index i = 0;
    for (; i + lanes <= count; i += lanes) {
      StoreVector(NarrowFloats<T>(d, hn::Mul(LoadFloats(d, data + i), hn::Set(d, narrow))),
                  data + i);
    }
    for (; i < count; ++i) data[i] = Convert<T>(Convert<float>(data[i]) * narrow);
  }
}

PartialNorm NormOfAny(const void* data, DType dtype, Index count, double p) {
  return VisitFloating(dtype, []<typename T>(T) { return NormOf<T>; })(data, count, p);
}

void ScaleAny(void* data, DType dtype, Index count, double factor) {
  VisitFloating(dtype, []<typename T>(T) { return ScaleBy<T>; })(data, count, factor);
}

}  // namespace paddle_lite::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_lite::kernels::cpu {

HWY_EXPORT(NormOfAny);
HWY_EXPORT(ScaleAny);

namespace {

template <typename T>
PartialNorm NormOfModuli(const T* data, std::int64_t count, double p) {
  constexpr std::int64_t kPiece = 1024;
  double moduli[kPiece];
  PartialNorm norm;
  for (std::int64_t done = 0; done < count; done += kPiece) {
    const std::int64_t size = std::min(kPiece, count - done);
    for (std::int64_t i = 0; i < size; ++i) {
      moduli[i] = Modulus(data[done + i].real, data[done + i].imaginary);
    }
    norm = Combine(norm, HWY_DYNAMIC_DISPATCH(NormOfAny)(moduli, DType::kFloat64, size, p), p);
  }
  return norm;
}

}  // namespace

PartialNorm NormOfRun(const void* data, DType dtype, std::int64_t count, double p) {
  // The square of a modulus is the sum of its parts' squares.
  if (!IsComplex(dtype) || p == 2) {
    return HWY_DYNAMIC_DISPATCH(NormOfAny)(data, PartOf(dtype), count * PartsIn(dtype), p);
  }
  return VisitComplex(
      dtype, [&]<typename T>(T) { return NormOfModuli(static_cast<const T*>(data), count, p); });
}

void ScaleRun(void* data, DType dtype, std::int64_t count, double factor) {
  HWY_DYNAMIC_DISPATCH(ScaleAny)(data, PartOf(dtype), count * PartsIn(dtype), factor);
}

}  // namespace paddle_lite::kernels::cpu
#endif
