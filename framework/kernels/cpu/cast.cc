#include "framework/kernels/cpu/cast.h"

#include "framework/kernels/convert.h"
#include "framework/kernels/cpu/scalar_cast.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "framework/kernels/cpu/cast.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include "framework/kernels/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace paddle_lite::kernels::cpu::HWY_NAMESPACE {

template <typename To, typename From>
constexpr bool kHasVectorCast = [] {
  if (sizeof(To) == 8 || sizeof(From) == 8) {
    // Highway's emulation clamps a double where it should give infinity.
    if (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) return false;
    return std::is_floating_point_v<To> && std::is_floating_point_v<From> &&
           sizeof(To) != sizeof(From);
  }
  // Of the integers, those of images and of quantised weights.
  if (std::is_integral_v<From>) return sizeof(From) == 1 && sizeof(To) > 1;
  return !std::is_same_v<From, Bool> && !std::is_same_v<To, From>;
}();

// How many bytes ahead a streaming cast asks for its source.
constexpr std::size_t kAhead = 4096;

template <typename To, typename From, bool kStream>
void CastRun(void* dst, const void* src, std::int64_t count) {
  auto* to = static_cast<To*>(dst);
  const auto* from = static_cast<const From*>(src);
  using Widest = std::conditional_t<sizeof(To) == 8 || sizeof(From) == 8, double, float>;
  const hn::ScalableTag<Widest> d;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    if constexpr (kStream) __builtin_prefetch(from + i + kAhead / sizeof(From), 0, 2);
    if constexpr (sizeof(From) == 8) {
      StoreVector(hn::DemoteTo(hn::Rebind<float, decltype(d)>(), hn::LoadU(d, from + i)), to + i,
                  kStream);
    } else if constexpr (sizeof(To) == 8) {
      StoreVector(hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, decltype(d)>(), from + i)), to + i,
                  kStream);
    } else {
      StoreVector(NarrowFloats<To, sizeof(From) == 1>(d, LoadFloats(d, from + i)), to + i, kStream);
    }
  }
  if (i < count) FindScalarCast(DTypeOf<To>(), DTypeOf<From>())(to + i, from + i, count - i);
}

// Null if the pair has no vector loop.
CastFunction Find(DType to, DType from, bool stream) {
  if (!IsFloating(to) || !HasRealArithmetic(to) || !HasRealArithmetic(from)) return nullptr;
  return VisitFloating(to, [&]<typename To>(To) {
    return VisitDType(from, [&]<typename From>(From) -> CastFunction {
      if constexpr (kHasVectorCast<To, From>) {
        return stream ? CastRun<To, From, true> : CastRun<To, From, false>;
      } else {
        return nullptr;
      }
    });
  });
}

}  // namespace paddle_lite::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_lite::kernels::cpu {

HWY_EXPORT(Find);

CastFunction FindCast(DType to, DType from) {
  const CastFunction vector = HWY_DYNAMIC_DISPATCH(Find)(to, from, false);
  return vector != nullptr ? vector : FindScalarCast(to, from);
}

CastFunction FindStreamingCast(DType to, DType from) {
  return HWY_DYNAMIC_DISPATCH(Find)(to, from, true);
}

}  // namespace paddle_lite::kernels::cpu
#endif
