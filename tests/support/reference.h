// A plain model of tensors for the kernels' tests: elements are long doubles, which hold every
// value of every dtype, and each dtype is described by its specification. A complex element is two
// values in a row, and a packed one is its byte.
#pragma once

#include <random>
#include <vector>

#include "tests/support/support.h"

namespace paddle_lite::test {

using Real = long double;
using Bytes = std::vector<std::uint8_t>;

std::vector<DType> AllDTypes();
// These two leave out the complex dtypes, and those that are only for storage.
std::vector<DType> ArithmeticDTypes();
std::vector<DType> FloatingDTypes();

// The dtype is not complex.
Real Decode(DType dtype, const std::uint8_t* element);

// What casting `value`, of dtype `from`, must give.
Real ReferenceCast(Real value, DType from, DType to);
// The same for whole elements, which may be complex.
std::vector<Real> ReferenceCast(const std::vector<Real>& values, DType from, DType to);

// Equal, with the same sign of zero, or both NaN.
bool Same(Real a, Real b);

// A view into a larger block of bytes, of which the host keeps a copy.
class Sample {
 public:
  // With random order of dimensions, gaps, directions and offset, unless `dense`.
  Sample(const Shape& dims, DType dtype, Place place, std::mt19937_64& random, bool dense = false);
  // `first` is the first element's position in the block, in elements.
  Sample(const Shape& dims, const Shape& strides, std::int64_t first, DType dtype, Place place,
         Bytes bytes);

  const Tensor& tensor() const { return tensor_; }

  // Replaces the block with moderate, finite values.
  void FillModerately(std::mt19937_64& random);
  // As the block was made, in row-major order.
  std::vector<Real> Before() const;
  // As it is now. Fails the test if a byte outside the view has changed.
  std::vector<Real> After() const;

 private:
  void Attach(const Shape& dims, const Shape& strides, DType dtype, Place place);
  std::vector<std::size_t> ByteOffsets() const;  // Of each value.

  Bytes bytes_;
  std::int64_t first_ = 0;
  Tensor block_;
  Tensor tensor_;
};

// Up to five dimensions, with about `most` elements at most.
Shape RandomShape(std::mt19937_64& random, std::int64_t most);

// A suite that runs on the GPU, and on the CPU at each SIMD level that the machine has.
struct Backend {
  Place place;
  std::int64_t simd_target;
  std::string name;
};
std::vector<Backend> AllBackends();

class OnEachBackend : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;
  void TearDown() override;
  static Place place() { return GetParam().place; }
};
#define INSTANTIATE_ON_EACH_BACKEND(suite)                            \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(AllBackends()), \
                           [](const auto& run) { return run.param.name; })

}  // namespace paddle_lite::test
