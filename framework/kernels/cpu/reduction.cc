#include "framework/kernels/reduction.h"

#include <algorithm>
#include <array>
#include <bit>

#include "framework/kernels/convert.h"
#include "framework/kernels/cpu/folds.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "framework/kernels/cpu/reduction.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include "framework/kernels/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace paddle_lite::kernels::cpu::HWY_NAMESPACE {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

template <Fold kFold>
HWY_INLINE Vector FoldIn(Vector total, Vector next) {
  if constexpr (kFold == Fold::kSum) return hn::Add(total, next);
  if constexpr (kFold == Fold::kProduct) return hn::Mul(total, next);
  if constexpr (kFold == Fold::kAnd) return hn::And(total, next);
  if constexpr (kFold == Fold::kOr) return hn::Or(total, next);
  if constexpr (kFold == Fold::kXor) return hn::Xor(total, next);
  const auto better = kFold == Fold::kMin ? hn::Lt(next, total) : hn::Gt(next, total);
  return hn::IfThenElse(hn::Or(better, hn::IsNaN(next)), next, total);
}

// A floating dtype of up to 32 bits, four vectors at a time, which pays for the loops over the
// ranks. Returns the elements done.
template <typename T, Fold kFold>
std::int64_t ReduceVectors(std::span<void* const> destinations,
                           std::span<const void* const> sources, std::int64_t count,
                           bool averages) {
  const Floats d;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const Vector ranks = hn::Set(d, static_cast<float>(sources.size()));
  const Vector inverse = hn::Div(hn::Set(d, 1), ranks);
  const bool inverse_is_exact = std::has_single_bit(sources.size());
  const auto finish = [&](Vector total) HWY_ATTR {
    if (kFold != Fold::kSum || !averages) return total;
    return inverse_is_exact ? hn::Mul(total, inverse) : hn::Div(total, ranks);
  };
  std::int64_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    const T* from = static_cast<const T*>(sources[0]) + i;
    Vector a = LoadFloats(d, from);
    Vector b = LoadFloats(d, from + lanes);
    Vector c = LoadFloats(d, from + 2 * lanes);
    Vector e = LoadFloats(d, from + 3 * lanes);
    for (const void* source : sources.subspan(1)) {
      from = static_cast<const T*>(source) + i;
      a = FoldIn<kFold>(a, LoadFloats(d, from));
      b = FoldIn<kFold>(b, LoadFloats(d, from + lanes));
      c = FoldIn<kFold>(c, LoadFloats(d, from + 2 * lanes));
      e = FoldIn<kFold>(e, LoadFloats(d, from + 3 * lanes));
    }
    const auto a_bits = NarrowFloats<T>(d, finish(a));
    const auto b_bits = NarrowFloats<T>(d, finish(b));
    const auto c_bits = NarrowFloats<T>(d, finish(c));
    const auto e_bits = NarrowFloats<T>(d, finish(e));
    for (void* destination : destinations) {
      T* to = static_cast<T*>(destination) + i;
      StoreVector(a_bits, to);
      StoreVector(b_bits, to + lanes);
      StoreVector(c_bits, to + 2 * lanes);
      StoreVector(e_bits, to + 3 * lanes);
    }
  }
  return i;
}

// The same for an integer or double, in blocks that the compiler keeps in vectors.
template <typename T, Fold kFold>
std::int64_t ReduceBlocks(std::span<void* const> destinations, std::span<const void* const> sources,
                          std::int64_t count, bool averages) {
  constexpr std::int64_t kBlock = 256 / sizeof(T);
  std::int64_t begin = 0;
  for (; begin + kBlock <= count; begin += kBlock) {
    T totals[kBlock];
    const T* const first = static_cast<const T*>(sources[0]) + begin;
    for (std::int64_t i = 0; i < kBlock; ++i) totals[i] = first[i];
    for (const void* source : sources.subspan(1)) {
      const T* const next = static_cast<const T*>(source) + begin;
      for (std::int64_t i = 0; i < kBlock; ++i) totals[i] = Combine<kFold>(totals[i], next[i]);
    }
    if (std::is_floating_point_v<T> && averages) {
      for (T& total : totals) total /= static_cast<T>(sources.size());
    }
    for (void* destination : destinations) {
      T* const to = static_cast<T*>(destination) + begin;
      for (std::int64_t i = 0; i < kBlock; ++i) to[i] = totals[i];
    }
  }
  return begin;
}

// Bits are bits, so the loop for float32 serves every integer.
template <typename T, Fold kFold>
std::int64_t ReduceBits(std::span<void* const> destinations, std::span<const void* const> sources,
                        std::int64_t count, bool /*averages*/) {
  constexpr auto kWidth = static_cast<std::int64_t>(sizeof(T));
  return ReduceVectors<float, kFold>(destinations, sources, count * kWidth / 4, false) * 4 / kWidth;
}

template <typename T, Fold kFold>
constexpr auto BulkReducer() {
  if constexpr (kFold == Fold::kAnd || kFold == Fold::kOr || kFold == Fold::kXor) {
    return ReduceBits<T, kFold>;
  } else if constexpr (std::is_integral_v<T> || sizeof(T) == 8) {
    return ReduceBlocks<T, kFold>;
  } else {
    return ReduceVectors<T, kFold>;
  }
}

// All but the last few elements, unless they are bool. Returns the elements done.
std::int64_t ReduceBulk(std::span<void* const> destinations, std::span<const void* const> sources,
                        std::int64_t count, DType dtype, Fold fold) {
  using Reducer = decltype(BulkReducer<float, Fold::kSum>());
  const Reducer reducer = VisitDType(dtype, [&]<typename T>(T) -> Reducer {
    if constexpr (std::is_same_v<T, Bool>) {
      return nullptr;
    } else {
      return VisitFold<T>(
          fold, [](auto known) -> Reducer { return BulkReducer<T, decltype(known)::value>(); });
    }
  });
  return reducer == nullptr ? 0 : reducer(destinations, sources, count, fold == Fold::kAverage);
}

}  // namespace paddle_lite::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_lite::kernels::cpu {
namespace {

template <typename T>
void FoldInto(T* totals, const T* next, std::int64_t count, Fold fold) {
  VisitFold<T>(fold, [&](auto known) {
    for (std::int64_t i = 0; i < count; ++i)
      totals[i] = Combine<decltype(known)::value>(totals[i], next[i]);
  });
}

// Elements `begin` to `end`, in blocks that the compiler can vectorize.
template <typename T>
void ReduceRest(std::span<void* const> destinations, std::span<const void* const> sources,
                std::int64_t begin, std::int64_t end, Fold fold) {
  constexpr bool kBool = std::is_same_v<T, Bool>;
  using Sum = std::conditional_t<std::is_arithmetic_v<T>, T,
                                 std::conditional_t<kBool, std::uint8_t, float>>;
  constexpr std::int64_t kBlock = 256;
  std::array<Sum, kBlock> totals;
  std::array<Sum, kBlock> next;
  for (; begin < end; begin += kBlock) {
    const std::int64_t count = std::min(kBlock, end - begin);
    const auto load = [&](std::array<Sum, kBlock>& to, const void* source) {
      std::transform(static_cast<const T*>(source) + begin,
                     static_cast<const T*>(source) + begin + count, to.begin(), Convert<Sum, T>);
    };
    load(totals, sources[0]);
    for (const void* source : sources.subspan(1)) {
      load(next, source);
      FoldInto(totals.data(), next.data(), count, kBool && fold == Fold::kSum ? Fold::kMax : fold);
    }
    if constexpr (std::is_floating_point_v<Sum>) {
      for (std::int64_t i = 0; fold == Fold::kAverage && i < count; ++i)
        totals[i] /= static_cast<Sum>(sources.size());
    }
    for (void* destination : destinations) {
      std::transform(totals.begin(), totals.begin() + count, static_cast<T*>(destination) + begin,
                     Convert<T, Sum>);
    }
  }
}

}  // namespace

HWY_EXPORT(ReduceBulk);

void Reduce(std::span<void* const> destinations, std::span<const void* const> sources,
            std::int64_t count, DType dtype, Fold fold) {
  const std::int64_t done =
      HWY_DYNAMIC_DISPATCH(ReduceBulk)(destinations, sources, count, dtype, fold);
  if (done == count) return;
  VisitDType(dtype, []<typename T>(T) { return ReduceRest<T>; })(destinations, sources, done, count,
                                                                 fold);
}

}  // namespace paddle_lite::kernels::cpu
#endif
