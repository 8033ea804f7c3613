#pragma once

#include <cstdint>
#include <vector>

#include "framework/kernels/strided.h"
#include "tests/support/support.h"

namespace paddle_lite::test {

using Dims = std::vector<std::int64_t>;

struct Layout {
  std::vector<int> order;   // The dimensions from outermost to innermost. Empty is row-major.
  std::int64_t step = 1;    // The innermost stride.
  std::int64_t pad = 0;     // Elements after each innermost run.
  std::int64_t offset = 0;  // Elements before the first.
  int flipped = -1;         // A dimension that runs backwards.
  int repeated = -1;        // A dimension with a stride of 0.
  bool far = false;         // The first dimension, of size 2, also steps over 2 GiB.
};

// A strided array on the host and on a device. There it has an allocation that ends with its last
// element, so the simulator traps an overrun. Every byte starts random.
class Array {
 public:
  Array(DType dtype, Dims dims, const Layout& layout = {}, Place place = kGpu0);
  ~Array();
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  std::size_t numel() const { return offsets_.size(); }

  // Elements of the host's copy, in row-major order. Only the first takes every dtype.
  std::uint8_t* HostElement(std::size_t i) { return &host_[offsets_[i]]; }
  std::uint64_t Bits(std::size_t i) const;
  void SetBits(std::size_t i, std::uint64_t bits);
  double Get(std::size_t i) const;
  void Set(std::size_t i, double value);

  // Each uploads the host's copy first.
  kernels::View OnDevice();
  kernels::Elements ElementsOnDevice() { return kernels::PlanElements(dims_, OnDevice()); }

  // Whether the device's bytes, gaps included, are the host's. Unless `exact`, any NaN will do for
  // another.
  testing::AssertionResult MatchesDevice(bool exact = true) const;

 private:
  const DType dtype_;
  const Dims dims_;
  const Place place_;
  Dims strides_;
  std::vector<std::size_t> offsets_;  // In bytes.
  std::vector<std::uint8_t> host_;
  std::uint8_t* device_ = nullptr;
  std::size_t gap_ = 0;  // On the device, these bytes come before the host's byte `split_`.
  std::size_t split_ = 0;
};

std::uint64_t ConvertBits(DType to, DType from, std::uint64_t bits);

class OnGpu : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT(kGpu0); }
  static const Stream& stream() { return ContextStream(kGpu0); }
};

}  // namespace paddle_lite::test
