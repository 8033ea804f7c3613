// A device's two sources of memory.
#include <memory>
#include <optional>

#include "tests/support/simulator_option.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Alloc;
using memory::Allocation;
using memory::GetStats;

void ExpectChunksAndNoSleep(std::string_view why) {
  const memory::Arena arena(kGpu0);
  const auto in_use = arena.Use();
  const CudaCalls mallocs("cudaMalloc");
  const Tensor tensor = FromVector(std::vector{1, 2}, kGpu0);
  mallocs.Expect(1);
  EXPECT_TRUE(Throws(ErrorCode::kUnimplemented, {"cannot sleep on cuda:0", "virtual memory", why},
                     [&] { arena.Sleep(); }));
  EXPECT_EQ(ToVector<int>(tensor), (std::vector{1, 2}));
}

TEST(DevicePages, AreTheDefault) {
  SKIP_WITHOUT(kGpu0);
  const CudaCalls mallocs("cudaMalloc");
  const Allocation small = Alloc(kGpu0, 1);
  const Allocation large = Alloc(kGpu0, 5 * kMiB);
  EXPECT_EQ(GetStats(kGpu0).reserved, 8 * kMiB);
  mallocs.Expect(0);
}

TEST(DevicePages, TheFlagTurnsThemOffWhileNoBlockIsLive) {
  SKIP_WITHOUT(kGpu0);
  std::optional<Allocation> block = Alloc(kGpu0, kMiB);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"cuda:0 has live blocks"},
                     [] { SetFlag("gpu_memory_backend", "malloc"); }));
  EXPECT_EQ(GetFlag("gpu_memory_backend"), "auto");
  block.reset();
  SetFlag("gpu_memory_backend", "malloc");
  ExpectChunksAndNoSleep("--gpu_memory_backend=malloc");
}

class SetUpFails : public testing::TestWithParam<std::pair<const char*, const char*>> {};
INSTANTIATE_TEST_SUITE_P(
    , SetUpFails,
    testing::Values(std::pair{"--no_virtual_memory", "does not support it"},
                    std::pair{"--fail=cuMemAddressReserve:1", "found no addresses"},
                    std::pair{"--fail=cuMemCreate:1:801", "cuMemCreate failed"},
                    std::pair{"--fail=cuMemSetAccess:1", "cuMemSetAccess failed"}));

TEST_P(SetUpFails, AndThePoolTakesChunks) {
  SKIP_WITHOUT_SIMULATOR();
  const SimulatorOption option(GetParam().first);
  InFreshProcess([] {
    ExpectChunksAndNoSleep(GetParam().second);
    memory::SetLimit(kGpu0, 0);
    EXPECT_EQ(cuda_sim::DeviceBytes(0), 0);
  });
}

TEST(DevicePages, ARefusedRequestKeepsNoHandle) {
  SKIP_WITHOUT_SIMULATOR();
  const std::size_t device = GetStats(kGpu0).limit;
  const std::unique_ptr<void, void (*)(void*)> others(cuda::Malloc(0, device - 8 * kMiB),
                                                      [](void* held) { cuda::Free(0, held); });
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"cuMemCreate refused", "8 MiB free"},
                     [] { Alloc(kGpu0, 10 * kMiB); }));
  EXPECT_EQ(GetStats(kGpu0).reserved, 0);
  EXPECT_NO_THROW(Alloc(kGpu0, 8 * kMiB));
}

TEST(DevicePages, AFreePageMovesOnlyOnceItsStreamIsDone) {
  SKIP_WITHOUT_SIMULATOR();
  memory::SetLimit(kGpu0, 12 * kMiB);
  const Stream stream(kGpu0);
  const Stalled stalled(stream);
  Tensor first = Zeros({4 << 20}, DType::kUInt8, kGpu0, stream);
  const Allocation between = Alloc(kGpu0, 2 * kMiB);
  first = Tensor();
  EXPECT_TRUE(stalled.Blocks([&] { Alloc(kGpu0, 10 * kMiB, stream); }));
}

// The simulator refuses the application's plain copy unless its stream's device has access.
bool PeerCanRead(const Tensor& tensor) {
  const Stream peer(kGpu1);
  char byte = 0;
  try {
    cuda::QueueCopy({1, peer.native_handle()}, kCpu, &byte, kGpu0, tensor.data<const void>(peer),
                    1);
  } catch (const Error&) {
    return false;
  }
  peer.Wait();
  return true;
}

TEST(DevicePages, APeerThatCopiesGetsAccessToOldAndNewPages) {
  SKIP_WITHOUT_SIMULATOR();
  InFreshProcess([] {
    const memory::Arena arena(kGpu0);
    const Tensor source = Zeros({4}, DType::kUInt8, kGpu0);
    const auto in_use = arena.Use();
    const Tensor earlier = Zeros({4}, DType::kUInt8, kGpu0);
    EXPECT_FALSE(PeerCanRead(earlier));
    source.To(kGpu1);
    EXPECT_TRUE(PeerCanRead(earlier));
    EXPECT_TRUE(PeerCanRead(Zeros({4 << 20}, DType::kUInt8, kGpu0)));
    arena.Sleep();
    arena.Wake();
    EXPECT_TRUE(PeerCanRead(earlier));
  });
}

TEST(DevicePages, AStreamOfADeviceWithNoAccessStillOrdersACopy) {
  SKIP_WITHOUT_SIMULATOR();
  const SimulatorOption option("--no_peer_access");
  InFreshProcess([] {
    const Stream far(kGpu1);
    const Tensor there = FromVector(std::vector{1, 2}, kPinned).ToAsync(kGpu0, far);
    const Tensor copy = Empty({2}, DType::kInt32, kGpu0);
    copy.CopyFromAsync(there, far);
    EXPECT_EQ(ToVector<int>(copy.ToAsync(kGpu1, far)), (std::vector{1, 2}));
  });
}

}  // namespace
}  // namespace paddle_lite::test
