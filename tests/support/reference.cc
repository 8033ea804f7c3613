#include "tests/support/reference.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "platform/base/dtype_facts.h"

namespace paddle_lite::test {
namespace {

using enum DType;

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  Real largest;
  bool fnuz = false;  // The bias is one more, and the only NaN has the bits of negative zero.
};

FloatFormat FormatOf(DType dtype) {
  switch (dtype) {
    case kFloat8E4M3:
      return {4, 3, 448};
    case kFloat8E5M2:
      return {5, 2, 57344};
    case kFloat8E4M3FNUZ:
      return {4, 3, 240, true};
    case kFloat8E5M2FNUZ:
      return {5, 2, 57344, true};
    case kFloat16:
      return {5, 10, 65504};
    case kBFloat16:
      return {8, 7, 0x1.FEp127L};
    case kFloat32:
      return {8, 23, 0x1.FFFFFEp127L};
    default:
      return {11, 52, 0x1.FFFFFFFFFFFFFp1023L};
  }
}

int LeastExponent(const FloatFormat& format) {
  return (format.fnuz ? 1 : 2) - (1 << (format.exponent_bits - 1));
}

bool IsSigned(DType dtype) {
  return dtype == kInt8 || dtype == kInt16 || dtype == kInt32 || dtype == kInt64;
}

Real IntegerFromBits(DType dtype, std::uint64_t bits) {
  const int unused = 64 - 8 * static_cast<int>(SizeOf(dtype));
  bits <<= unused;
  return IsSigned(dtype) ? static_cast<Real>(static_cast<std::int64_t>(bits) >> unused)
                         : static_cast<Real>(bits >> unused);
}

// Ties go up.
Real RoundToE8M0(Real value) {
  value = std::abs(value);
  if (!(value < 0x1.8p127L)) return NAN;
  if (value < 0x1p-127L) return 0x1p-127L;
  const Real below = std::ldexp(1.0L, std::ilogb(value));
  return value < 1.5L * below ? below : 2 * below;
}

Real RoundTo(Real value, DType dtype) {
  if (dtype == kFloat8E8M0) return RoundToE8M0(value);
  const FloatFormat format = FormatOf(dtype);
  if (std::isfinite(value) && value != 0) {
    const int last = std::max(std::ilogb(value), LeastExponent(format)) - format.mantissa_bits;
    value = std::ldexp(std::rint(std::ldexp(value, -last)), last);
  }
  if (format.fnuz && value == 0) return 0;
  if (!(std::abs(value) > format.largest)) return value;
  if (format.fnuz) return NAN;
  return std::copysign(dtype == kFloat8E4M3 ? format.largest : HUGE_VALL, value);
}

}  // namespace

std::vector<DType> AllDTypes() { return {kAllDTypes.begin(), kAllDTypes.end()}; }

std::vector<DType> ArithmeticDTypes() {
  std::vector<DType> dtypes = AllDTypes();
  std::erase_if(dtypes, [](DType dtype) { return IsComplex(dtype) || IsStorageOnly(dtype); });
  return dtypes;
}

std::vector<DType> FloatingDTypes() {
  std::vector<DType> dtypes = ArithmeticDTypes();
  std::erase_if(dtypes, [](DType dtype) { return !IsFloating(dtype); });
  return dtypes;
}

Real Decode(DType dtype, const std::uint8_t* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, SizeOf(dtype));
  if (dtype == kBool) return bits != 0 ? 1 : 0;
  if (!IsFloating(dtype) || dtype == kFloat4E2M1x2) return IntegerFromBits(dtype, bits);
  if (dtype == kFloat8E8M0)
    return bits == 255 ? NAN : std::ldexp(1.0L, static_cast<int>(bits) - 127);
  const FloatFormat format = FormatOf(dtype);
  if (format.fnuz && bits == 0x80) return NAN;
  const std::uint64_t one = std::uint64_t{1} << format.mantissa_bits;
  const int exponent = static_cast<int>(bits / one % (1U << format.exponent_bits));
  Real value = std::ldexp(static_cast<Real>(bits % one + (exponent > 0 ? one : 0)),
                          LeastExponent(format) + std::max(exponent - 1, 0) - format.mantissa_bits);
  if (value > format.largest) value = bits % one == 0 ? HUGE_VALL : NAN;
  return bits >> (8 * SizeOf(dtype) - 1) != 0 ? -value : value;
}

Real ReferenceCast(Real value, DType from, DType to) {
  if (to == kBool) return value != 0 ? 1 : 0;
  if (IsStorageOnly(to) && !IsFloating(from)) value = RoundTo(value, kFloat32);
  if (IsFloating(to)) return RoundTo(value, to);
  if (IsFloating(from)) {
    const DType range = to == kUInt8 ? kInt64 : to;
    const Real span = std::ldexp(1.0L, 8 * static_cast<int>(SizeOf(range)));
    const Real least = IsSigned(range) ? -span / 2 : 0;
    value = std::isnan(value) ? 0 : std::clamp(std::trunc(value), least, least + span - 1);
  }
  return IntegerFromBits(
      to, value < 0 ? static_cast<std::int64_t>(value) : static_cast<std::uint64_t>(value));
}

std::vector<Real> ReferenceCast(const std::vector<Real>& values, DType from, DType to) {
  if (from == to) return values;
  std::vector<Real> result;
  for (const Real value : values) {
    result.push_back(ReferenceCast(value, PartOf(from), PartOf(to)));
    if (IsComplex(to) && !IsComplex(from)) result.push_back(0);
  }
  return result;
}

bool Same(Real a, Real b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

Sample::Sample(const Shape& dims, DType dtype, Place place, std::mt19937_64& random, bool dense) {
  std::vector<int> order(dims.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const auto sometimes = [&](unsigned one_in) { return !dense && random() % one_in == 0; };
  if (sometimes(2)) std::shuffle(order.begin(), order.end(), random);
  Shape strides = dims;
  std::int64_t span = sometimes(6) ? 2 : 1;
  first_ = sometimes(2) ? static_cast<std::int64_t>(random() % 9) : 0;
  const std::int64_t margin = first_;
  for (const int dim : order) {
    const bool reversed = sometimes(8) && dims[dim] > 0;
    strides[dim] = reversed ? -span : span;
    if (reversed) first_ += (dims[dim] - 1) * span;
    span *= std::max<std::int64_t>(1, dims[dim]) + (sometimes(3) ? 1 + random() % 3 : 0);
  }
  bytes_ = RandomBytes((margin + span + 8) * SizeOf(dtype), random());
  Attach(dims, strides, dtype, place);
}

Sample::Sample(const Shape& dims, const Shape& strides, std::int64_t first, DType dtype,
               Place place, Bytes bytes)
    : bytes_(std::move(bytes)), first_(first) {
  Attach(dims, strides, dtype, place);
}

void Sample::Attach(const Shape& dims, const Shape& strides, DType dtype, Place place) {
  block_ = FromVector(bytes_, place);
  tensor_ = Wrap(block_.data<std::uint8_t>() + first_ * SizeOf(dtype), dims, dtype, place,
                 {.strides = strides, .deleter = [keep = block_](void*) {}});
}

void Sample::FillModerately(std::mt19937_64& random) {
  const DType dtype = PartOf(tensor_.dtype());
  for (std::size_t at = 0; at < bytes_.size(); at += SizeOf(dtype)) {
    Real magnitude = 0;
    do {
      const std::uint64_t bits = random();
      std::memcpy(&bytes_[at], &bits, SizeOf(dtype));
      // Bring the wide exponents near their middle.
      std::uint8_t& top = bytes_[at + SizeOf(dtype) - 1];
      if (FormatOf(dtype).exponent_bits >= 8) top = (top & 0x80) | (0x3F + top % 2);
      magnitude = std::abs(Decode(dtype, &bytes_[at]));
    } while (!(magnitude < 100));
  }
  block_.CopyFrom(FromVector(bytes_, kCpu));
}

std::vector<std::size_t> Sample::ByteOffsets() const {
  std::vector<std::size_t> offsets = {first_ * SizeOf(tensor_.dtype())};
  for (int dim = 0; dim < tensor_.rank(); ++dim) {
    const std::int64_t size = tensor_.dims()[dim];
    const std::size_t step = tensor_.strides()[dim] * SizeOf(tensor_.dtype());
    std::vector<std::size_t> inner;
    inner.reserve(offsets.size() * size);
    for (const std::size_t outer : offsets) {
      for (std::int64_t i = 0; i < size; ++i) inner.push_back(outer + i * step);
    }
    offsets.swap(inner);
  }
  if (!IsComplex(tensor_.dtype())) return offsets;
  std::vector<std::size_t> parts;
  for (const std::size_t at : offsets)
    parts.insert(parts.end(), {at, at + SizeOf(tensor_.dtype()) / 2});
  return parts;
}

std::vector<Real> Sample::Before() const {
  std::vector<Real> values;
  for (const std::size_t at : ByteOffsets())
    values.push_back(Decode(PartOf(tensor_.dtype()), &bytes_[at]));
  return values;
}

std::vector<Real> Sample::After() const {
  tensor_.data<void>();  // The block does not know of the view's uses.
  Bytes now = ToVector<std::uint8_t>(block_);
  std::vector<Real> values;
  for (const std::size_t at : ByteOffsets()) {
    values.push_back(Decode(PartOf(tensor_.dtype()), &now[at]));
    std::memcpy(&now[at], &bytes_[at], SizeOf(PartOf(tensor_.dtype())));
  }
  EXPECT_TRUE(now == bytes_) << "bytes outside the view changed";
  return values;
}

Shape RandomShape(std::mt19937_64& random, std::int64_t most) {
  std::vector<std::int64_t> dims(random() % 6);
  for (std::int64_t& dim : dims) {
    const std::int64_t bound = std::min<std::int64_t>(most, random() % 2 == 0 ? 5 : 150);
    dim = random() % 40 == 0 ? 0 : 1 + static_cast<std::int64_t>(random() % bound);
    most = std::max<std::int64_t>(1, most / std::max<std::int64_t>(1, dim));
  }
  std::shuffle(dims.begin(), dims.end(), random);
  return dims;
}

std::vector<Backend> AllBackends() {
  std::vector<Backend> backends = {{kGpu0, 0, "cuda0"}};
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    backends.push_back({kCpu, target, std::string("cpu_") + hwy::TargetName(target)});
  }
  return backends;
}

void OnEachBackend::SetUp() {
  SKIP_WITHOUT(place());
  if (is_cpu_place(place()) && cuda_sim::IsLoaded()) GTEST_SKIP() << "runs without the simulator";
  hwy::SetSupportedTargetsForTest(GetParam().simd_target);
}

void OnEachBackend::TearDown() { hwy::SetSupportedTargetsForTest(0); }

}  // namespace paddle_lite::test
