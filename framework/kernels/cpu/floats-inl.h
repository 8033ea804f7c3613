// Vectors of float32, loaded from and stored to any dtype that float32 holds exactly. Highway's own
// conversions truncate on some targets, so these follow SmallFloat step by step. The guard toggles,
// since Highway includes this once for each instruction set.
#if defined(PADDLE_LITE_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PADDLE_LITE_FLOATS_INL_H
#undef PADDLE_LITE_FLOATS_INL_H
#else
#define PADDLE_LITE_FLOATS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "platform/internal.h"

HWY_BEFORE_NAMESPACE();
namespace paddle_lite::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr bool kHasF16C = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadFloats(D d, const T* from) {
  [[maybe_unused]] const hn::Rebind<hwy::float16_t, D> half;
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_integral_v<T>) {
    return hn::ConvertTo(
        d, hn::PromoteTo(hn::RebindToSigned<D>(), hn::LoadU(hn::Rebind<T, D>(), from)));
  } else if constexpr (std::is_same_v<T, Float16> && kHasF16C) {
    return hn::PromoteTo(d, hn::LoadU(half, reinterpret_cast<const hwy::float16_t*>(from)));
  } else if constexpr ((std::is_same_v<T, Float8E4M3> || std::is_same_v<T, Float8E5M2>)&&kHasF16C) {
    // e5m2 is the top byte of a float16. So is e4m3, one bit lower and 256 times too small.
    const hn::Rebind<std::int16_t, D> di;
    const auto bytes =
        hn::LoadU(hn::Rebind<std::int8_t, D>(), reinterpret_cast<const std::int8_t*>(from));
    const auto bits = hn::PromoteTo(di, bytes);
    if constexpr (std::is_same_v<T, Float8E5M2>) {
      return hn::PromoteTo(d, hn::BitCast(half, hn::ShiftLeft<8>(bits)));
    } else {
      const auto shifted = hn::ShiftLeft<7>(bits);
      // Bit 14 is a copy of the sign. Adding one carries into it only for NaN, which needs it set.
      const auto top = hn::And(hn::Add(shifted, hn::Set(di, 0x80)), hn::Set(di, 0x4000));
      return hn::Mul(hn::PromoteTo(d, hn::BitCast(half, hn::Xor(shifted, top))), hn::Set(d, 256));
    }
  } else {
    using F = SmallFloatFormat<T>;
    const hn::RebindToSigned<D> di;
    const hn::Rebind<typename F::Bits, D> narrow;
    const auto bits =
        hn::PromoteTo(di, hn::LoadU(narrow, reinterpret_cast<const typename F::Bits*>(from)));
    if constexpr (std::is_same_v<T, BFloat16>) return hn::BitCast(d, hn::ShiftLeft<16>(bits));
    const auto magnitude = hn::And(bits, hn::Set(di, F::kNaN));
    const auto shifted = hn::ShiftLeft<F::kDropped>(magnitude);
    const auto base = hn::Set(di, F::kSubnormalBase);
    const auto subnormal = hn::Sub(hn::BitCast(d, hn::Add(base, magnitude)), hn::BitCast(d, base));
    auto wide = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, F::kOverflow)),
                               hn::Add(shifted, hn::Set(di, F::kRebias)),
                               hn::Or(shifted, hn::Set(di, F::kFloatInfinity)));
    wide = hn::IfThenElse(hn::Lt(shifted, hn::Set(di, 1 << 23)), hn::BitCast(di, subnormal), wide);
    return hn::BitCast(d, hn::Or(wide, hn::ShiftLeft<31 - F::kSignBit>(hn::Xor(bits, magnitude))));
  }
}

// The bits of `value` as T. `kExact` promises that T holds it.
template <typename T, bool kExact = false, typename D>
HWY_INLINE auto NarrowFloats(D d, hn::Vec<D> value) {
  const hn::RebindToUnsigned<D> du;
  const hn::Rebind<hwy::UnsignedFromSize<sizeof(T)>, D> narrow;
  if constexpr (std::is_same_v<T, float>) {
    return hn::BitCast(du, value);
  } else if constexpr (std::is_same_v<T, Float16> && kHasF16C) {
    return hn::BitCast(narrow, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), value));
  } else if constexpr (std::is_same_v<T, BFloat16> && kExact) {
    return hn::TruncateTo(narrow, hn::ShiftRight<16>(hn::BitCast(du, value)));
  } else {
    using F = SmallFloatFormat<T>;
    const hn::RebindToSigned<D> di;
    const auto magnitude = hn::And(hn::BitCast(di, value), hn::Set(di, 0x7FFFFFFF));
    const auto number = hn::Min(magnitude, hn::Set(di, F::kFloatInfinity));
    const auto odd = hn::And(hn::ShiftRight<F::kDropped>(number), hn::Set(di, 1));
    const auto half = hn::Set(di, (1 << (F::kDropped - 1)) - 1 - F::kRebias);
    auto bits = hn::ShiftRight<F::kDropped>(hn::Add(hn::Add(number, half), odd));
    if constexpr (!std::is_same_v<T, BFloat16>) {
      const auto base = hn::Set(di, F::kSubnormalBase);
      const auto sum = hn::Add(hn::BitCast(d, number), hn::BitCast(d, base));
      bits =
          hn::IfThenElse(hn::Lt(number, hn::Set(di, F::kRebias + (1 << 23))),
                         hn::Sub(hn::BitCast(di, sum), base), hn::Min(bits, hn::Set(di, F::kMost)));
    }
    bits = hn::IfThenElse(hn::Gt(magnitude, number), hn::Set(di, F::kNaN), bits);
    const auto sign = hn::ShiftRight<31 - F::kSignBit>(
        hn::Xor(hn::BitCast(du, value), hn::BitCast(du, magnitude)));
    return hn::TruncateTo(narrow, hn::Or(hn::BitCast(du, bits), sign));
  }
}

// Stores a vector as it is. With `stream`, past the cache, for which `to` is aligned to the vector.
template <typename V>
HWY_INLINE void StoreVector(V bits, void* to, bool stream = false) {
  const hn::DFromV<V> d;
  auto* lanes = static_cast<hn::TFromV<V>*>(to);
  if constexpr (hn::MaxLanes(d) * sizeof(*lanes) >= 16) {
    if (stream) return hn::Stream(bits, d, lanes);
  }
  hn::StoreU(bits, d, lanes);
}

}  // namespace paddle_lite::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
