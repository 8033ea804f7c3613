#pragma once

#include <cstring>

#include "tests/support/ranks.h"

namespace paddle_lite::test {

// Every collective on tensors that take several of a transport's pieces, each of `piece` floats.
inline void CheckLongTensors(const ProcessGroup& group, Place place, std::int64_t piece) {
  const int size = group.size();
  const std::int64_t part = piece / size + 5;
  const auto ramp = [&](int factor, int shift, std::int64_t count) {
    constexpr int kPeriod = 13;
    std::vector<float> period(kPeriod);
    for (int i = 0; i < kPeriod; ++i) period[i] = static_cast<float>(factor * i + shift);
    const Shape dims = {count / kPeriod + 1, kPeriod};
    const Tensor rows = Wrap(period.data(), dims, DType::kFloat32, kCpu, {.strides = Shape{0, 1}});
    return rows.To(DType::kFloat16).Reshape({-1}).Slice(0, count);
  };
  const auto same = [](const Tensor& actual, const Tensor& expected) {
    const Tensor host = actual.To(kCpu);
    return std::memcmp(host.data<const void>(), expected.data<const void>(), host.nbytes()) == 0;
  };
  const Tensor sums = ramp(size, size * (size - 1) / 2, part * size);
  const Tensor whole = ramp(1, group.rank(), part * size).To(place);
  const Tensor mine = Empty({part}, DType::kFloat16, place);
  group.ReduceScatter(mine, whole);
  EXPECT_TRUE(same(mine, sums.Slice(group.rank() * part, (group.rank() + 1) * part)));
  group.AllReduce(whole);
  EXPECT_TRUE(same(whole, sums));
  if (is_gpu_place(place)) {
    // NCCL gathers a tensor whole, and the simulator is slow to cast this many elements.
    const Tensor bytes = FromVector(RandomBytes(piece * sizeof(float) + 5, group.rank()), place);
    group.Broadcast(bytes, 1);
    EXPECT_TRUE(ToVector<std::uint8_t>(bytes) == RandomBytes(bytes.nbytes(), 1));
    return;
  }

  const Tensor wide = mine.To(DType::kFloat64);
  const Tensor all = Empty({part * size}, DType::kFloat64, place);
  group.AllGather(all, wide);
  EXPECT_TRUE(same(all, sums.To(DType::kFloat64)));
  if (group.rank() != 1) all.Fill(-1);
  group.Broadcast(all, 1);
  EXPECT_TRUE(same(all, sums.To(DType::kFloat64)));
}

}  // namespace paddle_lite::test
