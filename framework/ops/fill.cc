#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "framework/kernels/internal.h"
#include "framework/ops/dispatch/kernel_view.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {

namespace {

template <typename T, typename Number>
bool Fits(Number value) {
  const auto as_double = static_cast<double>(value);
  if constexpr (std::is_same_v<T, kernels::Bool>) {
    return true;
  } else if constexpr (std::is_integral_v<T> && std::is_integral_v<Number>) {
    return std::in_range<T>(value);
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    return std::trunc(as_double) >= Limits::min() && as_double < std::ldexp(1.0, Limits::digits);
  } else if constexpr (std::is_same_v<T, Float8E4M3>) {
    return !(std::abs(as_double) > 464);  // The last value that rounds to 448 without saturating.
  } else if constexpr (kernels::kIsComplex<T>) {
    return Fits<decltype(T::real)>(value);
  } else if constexpr (IsStorageOnly(DTypeOf<T>())) {
    // E8M0 has no sign and no zero. As in PyTorch, 0 gives the least value, whose bits are zeros.
    const bool too_small =
        std::is_same_v<T, Float8E8M0> && as_double != 0 && as_double < T::FromBits(0);
    return !too_small && std::isnan(kernels::Convert<double>(T(value))) == std::isnan(as_double);
  } else {
    return std::isinf(kernels::Convert<double>(kernels::Convert<T>(value))) ==
           std::isinf(as_double);
  }
}

// The element's bytes, as the low bytes of the result. It need not hold an imaginary part, which
// is zeros.
std::uint64_t ElementBits(Scalar scalar, DType dtype) {
  return ScalarAccess::Visit(scalar, [&](auto value) {
    if (dtype == DType::kFloat4E2M1x2) {
      if (value == 0) return std::uint64_t{0};
      Fail(ErrorCode::kInvalidArgument, "Cannot fill ", dtype, " with ", value,
           ": an element packs two values. Fill it with 0, or copy packed bytes into it.");
    }
    return kernels::VisitCastable(dtype, [&]<typename T>(T) {
      if (!Fits<T>(value)) {
        Fail(ErrorCode::kOutOfRange, "Cannot fill with ", value, ": it is outside the range of ",
             dtype, ".");
      }
      static_assert(std::endian::native == std::endian::little);
      const T element = kernels::Convert<T>(value);
      std::uint64_t bits = 0;
      std::memcpy(&bits, &element, std::min(sizeof(T), sizeof(bits)));
      return bits;
    });
  });
}

}  // namespace

void Tensor::Fill(Scalar value, const std::optional<Stream>& stream) const {
  const Operand operand = Operand::Write(*this, "The tensor to fill");
  const Stream& runner = KernelStream(place(), stream);
  const std::uint64_t bits = ElementBits(value, dtype_);
  if (numel() == 0) return;
  const kernels::Elements elements = ElementsOf(*this, operand);
  RunOrCapture(runner, {&operand, 1}, [&] {
    if (IsHostStream(runner)) {
      kernels::cpu::Fill(elements, bits);
    } else {
      kernels::gpu::Fill(elements, bits, runner);
    }
  });
}

Tensor Full(const Shape& dims, Scalar value, DType dtype, Place place,
            const std::optional<Stream>& stream) {
  Tensor result = Empty(dims, dtype, place, KernelStream(place, stream));
  result.Fill(value, stream);
  return result;
}

Tensor Zeros(const Shape& dims, DType dtype, Place place, const std::optional<Stream>& stream) {
  return Full(dims, 0, dtype, place, stream);
}

}  // namespace paddle_lite
