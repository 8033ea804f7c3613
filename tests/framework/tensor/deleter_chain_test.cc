// Tensors whose deleters drop other tensors.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "paddle_lite/dlpack.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

constexpr int kLinks = 20'000;

TEST(DeleterChain, ALongOneIsFreedOnALittleStack) {
  for (const bool by_capture : {false, true}) {
    int value = 0;
    int deleted = 0;
    const std::uintptr_t top = Address(__builtin_frame_address(0));
    std::uintptr_t bottom = top;
    Tensor last;
    for (int i = 0; i < kLinks; ++i) {
      const auto deleter = [&, inner = last](void*) mutable {
        bottom = std::min(bottom, Address(__builtin_frame_address(0)));
        ++deleted;
        if (!by_capture) inner = Tensor();
      };
      last = Wrap(&value, {1}, DType::kInt32, kCpu, {.deleter = deleter});
    }
    last = Tensor();
    EXPECT_EQ(deleted, kLinks);
    EXPECT_LT(top - bottom, 128 * kKiB);
  }
}

TEST(DeleterChain, DLPackRoundTripsAreFreed) {
  const std::size_t before = memory::GetStats(kCpu).allocated;
  Tensor last = Zeros({2}, DType::kFloat32, kCpu);
  for (int i = 0; i < kLinks; ++i) last = FromDLPack(ToLegacyDLPack(FromDLPack(ToDLPack(last))));
  last = Tensor();
  EXPECT_EQ(memory::GetStats(kCpu).allocated, before);
}

TEST(DeleterChain, AShortOneIsFreedFromWithin) {
  int value = 0;
  std::vector<int> order;
  Tensor inner =
      Wrap(&value, {1}, DType::kInt32, kCpu, {.deleter = [&](void*) { order.push_back(1); }});
  Wrap(&value, {1}, DType::kInt32, kCpu, {.deleter = [&](void*) {
    inner = Tensor();
    order.push_back(2);
  }});
  EXPECT_EQ(order, (std::vector{1, 2}));
}

}  // namespace
}  // namespace paddle_lite::test
