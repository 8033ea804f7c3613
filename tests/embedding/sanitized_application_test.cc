#include <cstring>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Alloc;
using memory::Allocation;

constexpr const char* kReport = "AddressSanitizer: (use-after-poison|heap-)";

void Touch(void* block, std::size_t index) { static_cast<volatile char*>(block)[index] = 1; }

class SanitizedApplication : public OnEachPlace {};
INSTANTIATE_TEST_SUITE_P(, SanitizedApplication, testing::Values(kCpu, kPinned),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(SanitizedApplication, AnOverrunIsSeenEvenBeforeALiveNeighbour) {
  for (const std::size_t bytes : {100UL, 4096UL, 3 * kMiB + 1}) {
    const Allocation block = Alloc(GetParam(), bytes);
    const Allocation neighbour = Alloc(GetParam(), bytes);
    std::memset(block.ptr(), 0, bytes);
    EXPECT_DEATH(Touch(block.ptr(), bytes), kReport);
  }
}

TEST_P(SanitizedApplication, AUseAfterFreeIsSeen) {
  for (const std::int64_t bytes : {100, 3 << 20}) {
    void* stale = Empty({bytes}, DType::kUInt8, GetParam()).data<void>();
    EXPECT_DEATH(Touch(stale, 0), kReport);
  }
}

TEST(SanitizedHostOnAStream, APendingBlockIsPoisonedOnceItIsReclaimed) {
  SKIP_WITHOUT(kGpu0);
  const Stream stream(kGpu0);
  const Tensor neighbour = PinEmpty({1}, DType::kInt32);
  Tensor pinned = FromVector({7}, kPinned);
  void* stale = pinned.data<void>();
  const Tensor device = pinned.ToAsync(kGpu0, stream);
  pinned = Tensor();
  EXPECT_EQ(device.item<int>(), 7);
  memory::Release(kPinned);
  EXPECT_DEATH(Touch(stale, 0), kReport);
}

}  // namespace
}  // namespace paddle_lite::test
