#include "framework/kernels/scaled_sum.h"

#include <algorithm>
#include <cstddef>

#include "framework/kernels/cpu/cast.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::cpu {
namespace {

constexpr std::int64_t kRun = 1024;      // Elements that are held as floats at once.
constexpr std::int64_t kTask = 1 << 17;  // Elements that are worth a thread.

// Null for float32.
struct Casts {
  CastFunction widen;
  CastFunction narrow;
};

void Scale(const ScaledSum& sum, std::int64_t first, std::int64_t length, float* totals) {
  std::int64_t column = first % sum.columns;
  for (std::int64_t row = first / sum.columns; length > 0; ++row, column = 0) {
    const std::int64_t part = std::min(length, sum.columns - column);
    const float row_scale = sum.row_scales[row];
    for (std::int64_t i = 0; i < part; ++i) {
      totals[i] = totals[i] * row_scale * sum.column_scales[column + i];
    }
    totals += part;
    length -= part;
  }
}

void SumRun(const ScaledSum& sum, Casts casts, std::int64_t first, std::int64_t length) {
  float totals[kRun];
  float wide[kRun];
  const auto term = [&](int index) -> const float* {
    const std::int64_t at = index * sum.rows * sum.columns + first;
    if (casts.widen == nullptr) return static_cast<const float*>(sum.terms) + at;
    casts.widen(wide, static_cast<const std::uint16_t*>(sum.terms) + at, length);
    return wide;
  };
  const auto add = [&](const float* values) {
    for (std::int64_t i = 0; i < length; ++i) totals[i] += values[i];
  };
  std::copy_n(term(0), length, totals);
  for (int index = 1; index < sum.count; ++index) add(term(index));
  if (sum.row_scales != nullptr) Scale(sum, first, length, totals);
  if (const float divisor = sum.divisor; divisor != 1) {
    for (std::int64_t i = 0; i < length; ++i) totals[i] /= divisor;
  }
  if (sum.addend != nullptr) add(sum.addend + first);
  if (casts.narrow == nullptr) {
    std::copy_n(totals, length, static_cast<float*>(sum.out) + first);
  } else {
    casts.narrow(static_cast<std::uint16_t*>(sum.out) + first, totals, length);
  }
}

}  // namespace

void Sum(const ScaledSum& sum) {
  constexpr DType kFloat = DType::kFloat32;
  const Casts casts = {sum.dtype == kFloat ? nullptr : FindCast(kFloat, sum.dtype),
                       sum.out_dtype == kFloat ? nullptr : FindCast(sum.out_dtype, kFloat)};
  const std::int64_t numel = sum.rows * sum.columns;
  ParallelFor((numel + kTask - 1) / kTask, [&](std::size_t task) {
    const std::int64_t begin = static_cast<std::int64_t>(task) * kTask;
    const std::int64_t end = std::min(numel, begin + kTask);
    for (std::int64_t first = begin; first < end; first += kRun) {
      SumRun(sum, casts, first, std::min(kRun, end - first));
    }
  });
}

}  // namespace paddle_lite::kernels::cpu
