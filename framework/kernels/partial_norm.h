// The arithmetic of a p-norm that is gathered in parts, for the CPU and for devices alike.
#pragma once

#include <cmath>
#include <limits>

namespace paddle_lite::kernels {

// The norm of some elements. For p of 1 and 2, `sum` is the sum of |x|^p, and for infinity it is
// the largest |x|; `scale` is unused. Any other power could leave double's range, so there `scale`
// is the largest |x| and `sum` is the sum of (|x| / scale)^p, or {0, 0} if all are zero. A NaN
// among the elements makes `sum` NaN, and otherwise an infinity makes it infinite, with a `scale`
// of 1. The default stands for no elements.
struct PartialNorm {
  double scale = 0;
  double sum = 0;
};

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

#if defined(__CUDACC__)
#define PADDLE_LITE_HOST_DEVICE __host__ __device__
#else
#define PADDLE_LITE_HOST_DEVICE
#endif

PADDLE_LITE_HOST_DEVICE inline PartialNorm Combine(PartialNorm a, PartialNorm b, double p) {
  if (p == kInfinity) return a.sum > b.sum || std::isnan(a.sum) ? a : b;
  if (p == 1 || p == 2) return {0, a.sum + b.sum};
  if (!std::isfinite(a.sum + b.sum)) return {1, a.sum + b.sum};
  const PartialNorm large = a.scale >= b.scale ? a : b;
  const PartialNorm small = a.scale >= b.scale ? b : a;
  if (small.scale == 0) return large;
  return {large.scale, large.sum + small.sum * std::pow(small.scale / large.scale, p)};
}

// The modulus of a complex element. It is NaN if either part is, as the sum of their squares is.
PADDLE_LITE_HOST_DEVICE inline double Modulus(float real, float imaginary) {
  const double a = real;
  const double b = imaginary;
  return std::sqrt(a * a + b * b);
}

// These squares could leave double's range.
PADDLE_LITE_HOST_DEVICE inline double Modulus(double real, double imaginary) {
  const double a = std::fabs(real);
  const double b = std::fabs(imaginary);
  if (a + b == 0 || !std::isfinite(a + b)) return a + b;
  const double large = a > b ? a : b;
  const double ratio = (a > b ? b : a) / large;
  return large * std::sqrt(1 + ratio * ratio);
}

PADDLE_LITE_HOST_DEVICE inline float FinishNorm(PartialNorm norm, double p) {
  if (p == kInfinity || p == 1) return static_cast<float>(norm.sum);
  return static_cast<float>(p == 2 ? std::sqrt(norm.sum) : norm.scale * std::pow(norm.sum, 1 / p));
}

// What a rank knows of a norm that several share.
struct RankNorm {
  PartialNorm distinct;
  PartialNorm replicated;  // Of the elements that every rank holds.
};

// In rank order, and with the first rank's replicas, so that every rank gets the same bits.
PADDLE_LITE_HOST_DEVICE inline RankNorm Combine(const RankNorm* ranks, int count, double p) {
  RankNorm total = ranks[0];
  for (int i = 1; i < count; ++i) total.distinct = Combine(total.distinct, ranks[i].distinct, p);
  return total;
}

PADDLE_LITE_HOST_DEVICE inline float FinishNorm(const RankNorm& norm, double p) {
  return FinishNorm(Combine(norm.distinct, norm.replicated, p), p);
}

// What clipping multiplies by. At 1 it must write nothing.
PADDLE_LITE_HOST_DEVICE inline double ClipFactor(float norm, double max_norm) {
  const double factor = max_norm / (static_cast<double>(norm) + 1e-6);
  return std::isfinite(norm) && factor < 1 ? factor : 1;
}

}  // namespace paddle_lite::kernels
