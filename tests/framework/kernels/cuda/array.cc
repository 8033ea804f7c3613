#include "tests/framework/kernels/cuda/array.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "framework/kernels/convert.h"
#include "platform/cuda/runtime.h"

namespace paddle_lite::test {
namespace {

double ToDouble(DType dtype, std::uint64_t bits) {
  return std::bit_cast<double>(ConvertBits(DType::kFloat64, dtype, bits));
}

}  // namespace

std::uint64_t ConvertBits(DType to, DType from, std::uint64_t bits) {
  std::uint64_t result = 0;
  kernels::VisitDType(from, [&](auto value) {
    std::memcpy(static_cast<void*>(&value), &bits, sizeof(value));
    kernels::VisitDType(to, [&](auto type) {
      const auto converted = kernels::Convert<decltype(type)>(value);
      std::memcpy(&result, &converted, sizeof(converted));
    });
  });
  return result;
}

Array::Array(DType dtype, Dims dims, const Layout& layout, Place place)
    : dtype_(dtype), dims_(std::move(dims)), place_(place), strides_(dims_.size()) {
  std::vector<int> order = layout.order;
  if (order.empty()) {
    order.resize(dims_.size());
    std::iota(order.begin(), order.end(), 0);
  }
  std::int64_t stride = layout.step;
  std::int64_t first = layout.offset;
  std::int64_t last = layout.offset;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    if (*d == layout.repeated) continue;
    strides_[*d] = *d == layout.flipped ? -stride : stride;
    if (*d == layout.flipped) first += (dims_[*d] - 1) * stride;
    last += (dims_[*d] - 1) * stride;
    stride = stride * dims_[*d] + (d == order.rbegin() ? layout.pad : 0);
  }

  const std::size_t width = SizeOf(dtype);
  offsets_ = {first * width};
  for (std::size_t d = 0; d < dims_.size(); ++d) {
    for (const std::size_t outer : std::exchange(offsets_, {})) {
      for (std::int64_t i = 0; i < dims_[d]; ++i)
        offsets_.push_back(outer + i * strides_[d] * width);
    }
  }
  static std::uint64_t seed = 0;
  host_ = RandomBytes((last + 1) * width, ++seed);
  split_ = host_.size();
  if (layout.far) {
    gap_ = 2 * kGiB;
    split_ = (layout.offset + strides_[0]) * width;
    strides_[0] += static_cast<std::int64_t>(gap_ / width);
  }
  device_ = static_cast<std::uint8_t*>(cuda::Malloc(place.device(), host_.size() + gap_));
}

Array::~Array() {
  ContextStream(place_).Wait();
  cuda::Free(place_.device(), device_);
}

std::uint64_t Array::Bits(std::size_t i) const {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &host_[offsets_[i]], SizeOf(dtype_));
  return bits;
}

void Array::SetBits(std::size_t i, std::uint64_t bits) {
  std::memcpy(&host_[offsets_[i]], &bits, SizeOf(dtype_));
}

double Array::Get(std::size_t i) const { return ToDouble(dtype_, Bits(i)); }

void Array::Set(std::size_t i, double value) {
  SetBits(i, ConvertBits(dtype_, DType::kFloat64, std::bit_cast<std::uint64_t>(value)));
}

kernels::View Array::OnDevice() {
  memory::Copy(place_, device_, kCpu, host_.data(), split_);
  memory::Copy(place_, device_ + split_ + gap_, kCpu, host_.data() + split_, host_.size() - split_);
  return {device_ + offsets_[0], dtype_, strides_};
}

testing::AssertionResult Array::MatchesDevice(bool exact) const {
  std::vector<std::uint8_t> found(host_.size());
  memory::Copy(kCpu, found.data(), place_, device_, split_);
  memory::Copy(kCpu, found.data() + split_, place_, device_ + split_ + gap_, found.size() - split_);
  if (found == host_) return testing::AssertionSuccess();
  if (!kernels::HasRealArithmetic(dtype_)) return testing::AssertionFailure() << "a byte differs";
  for (std::size_t i = 0; i < numel(); ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &found[offsets_[i]], SizeOf(dtype_));
    if (bits == Bits(i)) continue;
    if (exact || !std::isnan(Get(i)) || !std::isnan(ToDouble(dtype_, bits))) {
      return testing::AssertionFailure()
             << "element " << i << " has the bits " << bits << ", not " << Bits(i);
    }
    std::memcpy(&found[offsets_[i]], &host_[offsets_[i]], SizeOf(dtype_));
  }
  if (found == host_) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "a byte between the elements changed";
}

}  // namespace paddle_lite::test
