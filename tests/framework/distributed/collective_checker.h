// What the suite that every backend runs has in common: inputs, references and the fixture.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <vector>

#include "tests/support/ranks.h"
#include "tests/support/reference.h"

namespace paddle_lite::test {

using Values = std::vector<double>;

// Small enough for every dtype to hold, and for sums in float32 to be exact.
inline double ValueOf(int rank, std::int64_t index, DType dtype) {
  const auto mixed =
      static_cast<int>((index * 2654435761 + rank * 40503) >> 7 & 0xFFFF) * (rank + 3) % 15;
  if (dtype == DType::kBool) return mixed % 4 == 0 ? 1 : 0;
  return IsFloating(dtype) ? (mixed - 7) * 0.5 : mixed;
}

inline Values InputOf(int rank, std::int64_t count, DType dtype) {
  Values values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = ValueOf(rank, i, dtype);
  return values;
}

inline double Combined(double total, double next, ReduceOp op) {
  const auto bits = [](double value) { return static_cast<std::int64_t>(value); };
  switch (op) {
    case ReduceOp::kMin:
      return std::min(total, next);
    case ReduceOp::kMax:
      return std::max(total, next);
    case ReduceOp::kProduct:
      return total * next;
    case ReduceOp::kBitwiseAnd:
      return static_cast<double>(bits(total) & bits(next));
    case ReduceOp::kBitwiseOr:
      return static_cast<double>(bits(total) | bits(next));
    case ReduceOp::kBitwiseXor:
      return static_cast<double>(bits(total) ^ bits(next));
    default:
      return total + next;
  }
}

inline Values Reduced(int ranks, std::int64_t count, DType dtype, ReduceOp op) {
  Values totals = InputOf(0, count, dtype);
  for (std::int64_t i = 0; i < count; ++i) {
    double& total = totals[i];
    for (int rank = 1; rank < ranks; ++rank) total = Combined(total, ValueOf(rank, i, dtype), op);
    if (op == ReduceOp::kAverage) total /= ranks;
    // Integers wrap.
    const DType exact = IsFloating(dtype) ? DType::kFloat64 : DType::kInt64;
    if (dtype != exact) total = static_cast<double>(ReferenceCast(total, exact, dtype));
  }
  return totals;
}

class CollectiveChecker {
 public:
  enum Layout { kOrdinary, kSymmetric, kStrided };

  CollectiveChecker(const ProcessGroup& group, PlaceKind kind)
      : group_(group), place_(PlaceOfRank(kind, group)) {
    if (group.local_size() == group.size()) {
      buffer_ = Rendezvous(SymmetricEmpty({1 << 20}, DType::kUInt8, place_, group), group);
    }
  }

  // A tensor at an odd offset within a block of 0xFF bytes, which are NaN.
  Tensor Make(const Shape& dims, DType dtype, Layout layout, const Values* values) {
    std::int64_t count = layout == kStrided ? 2 : 1;
    for (const std::int64_t dim : dims) count *= dim;
    const std::int64_t offset = 1 + round_++ % 4;
    const Shape whole = {offset + count + 3};
    const Tensor block = layout == kSymmetric && buffer_
                             ? buffer_->Buffer(group_.rank(), whole, dtype)
                             : Empty(whole, dtype, place_);
    const Bytes ones(block.nbytes(), 0xFF);
    block.CopyFrom(Wrap(const_cast<std::uint8_t*>(ones.data()), whole, dtype, kCpu));
    Tensor tensor = block.Slice(offset, offset + count);
    guards_.push_back(block.Slice(0, offset));
    guards_.push_back(block.Slice(offset + count, whole[0]));
    if (layout == kStrided) {
      guards_.push_back(tensor.Reshape({count / 2, 2}).Slice(1, 2, 1));
      tensor = tensor.Reshape({count / 2, 2}).Slice(0, 1, 1);
    }
    tensor = tensor.Reshape(dims);
    if (values != nullptr) tensor.CopyFrom(FromVector(*values, kCpu).To(dtype).Reshape(dims));
    return tensor;
  }

  // Whether the bytes around all that Make gave out are as they were.
  testing::AssertionResult KeptTheNeighbours() {
    for (const Tensor& guard : std::exchange(guards_, {})) {
      const Tensor host = guard.To(kCpu).Contiguous();
      const auto* bytes = static_cast<const std::uint8_t*>(host.data<const void>());
      if (Bytes(bytes, bytes + host.nbytes()) != Bytes(host.nbytes(), 0xFF)) {
        return testing::AssertionFailure() << "neighbouring bytes changed";
      }
    }
    return testing::AssertionSuccess();
  }

  // Whether that is so, and `tensor` is `expected`.
  testing::AssertionResult Holds(const Tensor& tensor, const Values& expected) {
    if (auto kept = KeptTheNeighbours(); !kept) return kept;
    const Values actual = ToVector<double>(tensor);
    if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
      return testing::AssertionFailure() << tensor.dtype() << tensor.dims() << " element " << i
                                         << " is " << actual[i] << ", not " << expected[i];
    }
    return testing::AssertionSuccess();
  }

  Place place() const { return place_; }

 private:
  ProcessGroup group_;
  Place place_;
  std::optional<SymmetricMemory> buffer_;
  std::vector<Tensor> guards_;
  int round_ = 0;
};

inline constexpr std::array kLayouts = {CollectiveChecker::kOrdinary, CollectiveChecker::kSymmetric,
                                        CollectiveChecker::kStrided};

class Collectives : public testing::TestWithParam<std::tuple<PlaceKind, int>> {
 protected:
  static void Run(const std::function<void(const ProcessGroup&, CollectiveChecker&)>& body) {
    const auto [kind, size] = GetParam();
    if (kind == PlaceKind::kCUDA) SKIP_WITHOUT(kGpu0);
    if (kind == PlaceKind::kCPU && cuda_sim::IsLoaded())
      GTEST_SKIP() << "runs without the simulator";
    OnRanks(Exactly(size), [&](const ProcessGroup& group) {
      CollectiveChecker checker(group, std::get<0>(GetParam()));
      body(group, checker);
    });
  }
};

}  // namespace paddle_lite::test
