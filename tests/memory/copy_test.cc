#include <cstring>
#include <tuple>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Alloc;
using memory::Allocation;
using memory::Copy;
using memory::CopyAsync;
using Bytes = std::vector<std::uint8_t>;

std::uint8_t* At(const Allocation& block, std::size_t offset) {
  return static_cast<std::uint8_t*>(block.ptr()) + offset;
}

Allocation Holding(Place place, const Bytes& bytes) {
  Allocation block = Alloc(place, bytes.size());
  Copy(place, block.ptr(), kCpu, bytes.data(), bytes.size());
  return block;
}

Bytes Contents(const Allocation& block) {
  Bytes bytes(block.size());
  Copy(kCpu, bytes.data(), block.place(), block.ptr(), bytes.size());
  return bytes;
}

// Destination, source, and whether the copy is asynchronous.
class EveryPair : public testing::TestWithParam<std::tuple<Place, Place, bool>> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(std::get<0>(GetParam()));
    SKIP_WITHOUT(std::get<1>(GetParam()));
  }

  // Copies between odd offsets, and checks the bytes around the destination too.
  static void Check(std::size_t size) {
    static const Bytes kSource = RandomBytes(20 * kMiB, 1);
    const auto [to, from, async] = GetParam();
    const Bytes source(kSource.begin(), kSource.begin() + size + 3);
    Bytes expected(size + 200, 0xAB);
    const Allocation src = Holding(from, source);
    const Allocation dst = Holding(to, expected);
    if (async) {
      const Stream stream(is_gpu_place(from) ? from : Exists(kGpu0) ? kGpu0 : kCpu);
      CopyAsync(to, At(dst, 101), from, At(src, 3), size, stream);
      stream.Wait();
    } else {
      Copy(to, At(dst, 101), from, At(src, 3), size);
    }
    std::memcpy(&expected[101], source.data() + 3, size);
    EXPECT_TRUE(Contents(dst) == expected) << size << " bytes";
  }
};
INSTANTIATE_TEST_SUITE_P(, EveryPair,
                         testing::Combine(testing::Values(kCpu, kPinned, kGpu0, kGpu1),
                                          testing::Values(kCpu, kPinned, kGpu0, kGpu1),
                                          testing::Bool()),
                         [](const auto& run) {
                           return NameOf(std::get<1>(run.param)) + "_to_" +
                                  NameOf(std::get<0>(run.param)) +
                                  (std::get<2>(run.param) ? "_async" : "");
                         });

TEST_P(EveryPair, FromNothingToSeveralStagingBuffers) {
  for (const std::size_t size :
       {0UL, 1UL, 255UL, 4097UL, kMiB - 1, kMiB, 2 * kMiB + 1, 17 * kMiB + 13}) {
    Check(size);
  }
}

TEST_P(EveryPair, WhenPinnedMemoryIsPageableToCuda) {
  SetFlag("pinned_memory_backend", "pageable");
  Check(4097);
  Check(2 * kMiB + 1);
}

TEST(Copy, StagingCountsAgainstThePinnedLimitAndIsOptional) {
  SKIP_WITHOUT(kGpu0);
  const Bytes bytes = RandomBytes(9 * kMiB + 1, 2);
  for (const std::size_t limit : {64 * kMiB, kMiB, 4 * kKiB, 0UL}) {
    memory::SetLimit(kPinned, 0);
    memory::SetLimit(kPinned, limit);
    memory::ResetPeaks(kPinned);
    memory::SetOutOfMemoryCallback(kPinned, [](const memory::OutOfMemory&) {
      ADD_FAILURE() << "a stage is not worth the host's memory";
      return false;
    });
    EXPECT_TRUE(Contents(Holding(kGpu0, bytes)) == bytes);
    EXPECT_EQ(memory::GetStats(kPinned).peak_reserved,
              limit < kMiB ? 0 : std::min(limit, 8 * kMiB));
  }
}

TEST(Copy, PageableMemoryIsNotTouchedAfterTheCall) {
  SKIP_WITHOUT(kGpu0);
  const Stream stream(kGpu0);
  for (const std::size_t pinned_limit : {64 * kMiB, 0UL}) {
    memory::SetLimit(kPinned, pinned_limit);
    for (const std::size_t size : {100UL, 9 * kMiB}) {
      const Bytes original = RandomBytes(size, size);
      Bytes buffer = original;
      const Allocation device = Alloc(kGpu0, size, stream);
      CopyAsync(kGpu0, device.ptr(), kCpu, buffer.data(), size, stream);
      std::memset(buffer.data(), 0, size);
      CopyAsync(kCpu, buffer.data(), kGpu0, device.ptr(), size, stream);
      EXPECT_TRUE(buffer == original);
    }
  }
}

TEST(Copy, HostCopiesKeepTheOrderOfACudaStream) {
  SKIP_WITHOUT(kGpu0);
  const Bytes bytes = RandomBytes(1000, 3);
  const Allocation device = Holding(kGpu0, bytes);
  const Stream stream(kGpu0);
  for (const Place last : {kPinned, kCpu}) {
    const Allocation first = Holding(kPinned, Bytes(1000));
    const Allocation second = Alloc(last, 1000);
    CopyAsync(kPinned, first.ptr(), kGpu0, device.ptr(), 1000, stream);
    CopyAsync(last, second.ptr(), kPinned, first.ptr(), 1000, stream);
    stream.Wait();
    EXPECT_EQ(Contents(second), bytes);
  }
}

TEST(Copy, ABlockingUploadIsVisibleToAnyStream) {
  SKIP_WITHOUT(kGpu0);
  for (const std::size_t size : {100UL, 3 * kMiB}) {
    const Bytes bytes = RandomBytes(size, 4);
    const Allocation back = Alloc(kPinned, size);
    const Allocation device = Holding(kGpu0, bytes);
    const Stream stream(kGpu0);
    CopyAsync(kPinned, back.ptr(), kGpu0, device.ptr(), size, stream);
    stream.Wait();
    EXPECT_TRUE(Contents(back) == bytes);
  }
}

TEST(Copy, ACopyBetweenDevicesFollowsBothContexts) {
  SKIP_WITHOUT(kGpu1);
  const Bytes bytes = RandomBytes(1000, 5);
  const Allocation pinned = Holding(kPinned, bytes);
  const Allocation first = Alloc(kGpu0, 1000);
  const Allocation second = Alloc(kGpu1, 1000);
  CopyAsync(kGpu0, first.ptr(), kPinned, pinned.ptr(), 1000, ContextStream(kGpu0));
  Copy(kGpu1, second.ptr(), kGpu0, first.ptr(), 1000);
  EXPECT_EQ(Contents(second), bytes);
}

TEST(Copy, HostRangesMayOverlap) {
  for (const std::size_t size : {1000UL, 5 * kMiB}) {
    Bytes expected = RandomBytes(size + 7, 6);
    const Allocation block = Holding(kCpu, expected);
    Copy(kCpu, At(block, 7), kCpu, At(block, 0), size);
    std::memmove(&expected[7], expected.data(), size);
    EXPECT_TRUE(Contents(block) == expected);
  }
}

TEST(Copy, RefusesWhatCannotBeRight) {
  char a = 0;
  char b = 0;
  Copy(kCpu, nullptr, kPinned, nullptr, 0);
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"source is null"},
                     [&] { Copy(kCpu, &a, kCpu, nullptr, 1); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"negative"},
                     [&] { Copy(kCpu, &a, kCpu, &b, SIZE_MAX); }));
  SKIP_WITHOUT(kGpu0);
  const Allocation block = Alloc(kGpu0, 100);
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"overlap"},
                     [&] { Copy(kGpu0, At(block, 1), kGpu0, At(block, 0), 2); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"cpu stream", "cuda:0"},
                     [&] { CopyAsync(kCpu, &a, kGpu0, block.ptr(), 1, Stream(kCpu)); }));
}

TEST(Copy, MoreThanTwoGibKeepsItsTail) {
  if (kSanitized) GTEST_SKIP() << "too slow with shadow memory";
  constexpr std::size_t kSize = (std::size_t{1} << 31) + 17;
  const Place middle = Exists(kGpu0) ? kGpu0 : kCpu;
  const Bytes tail = RandomBytes(40, 7);
  const Allocation host = Alloc(kCpu, kSize);
  const Allocation other = Alloc(middle, kSize);
  std::memcpy(At(host, kSize - 40), tail.data(), 40);
  Copy(middle, other.ptr(), kCpu, host.ptr(), kSize);
  Bytes arrived(40);
  Copy(kCpu, arrived.data(), middle, At(other, kSize - 40), 40);
  EXPECT_EQ(arrived, tail);
}

}  // namespace
}  // namespace paddle_lite::test
