#include "framework/kernels/cpu/scalar_cast.h"

#include "framework/kernels/convert.h"

namespace paddle_lite::kernels::cpu {
namespace {

template <typename To, typename From>
void CastRun(void* __restrict dst, const void* __restrict src, std::int64_t count) {
  auto* to = static_cast<To*>(dst);
  const auto* from = static_cast<const From*>(src);
  for (std::int64_t i = 0; i < count; ++i) to[i] = Convert<To>(from[i]);
}

}  // namespace

CastFunction FindScalarCast(DType to, DType from) {
  return VisitCastable(to, [&]<typename To>(To) {
    return VisitCastable(from, []<typename From>(From) -> CastFunction {
      if constexpr (kIsComplex<From> && !kIsComplex<To>) {
        return nullptr;
      } else {
        return CastRun<To, From>;
      }
    });
  });
}

}  // namespace paddle_lite::kernels::cpu
