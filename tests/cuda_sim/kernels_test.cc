// Kernels with planted bugs fail on the simulator, and pass once corrected.
#include <cstdlib>
#include <numeric>
#include <string>

#include "tests/cuda_sim/control.h"
#include "tests/cuda_sim/fixture.h"
#include "tests/cuda_sim/multicast_fixture.h"
#include "tests/cuda_sim/planted.h"

namespace cuda_sim {
namespace {

using planted::Bug;

constexpr int kCount = 150;

class KernelDeathTest : public CudaFixture {
 protected:
  void SetUp() override {
    if (!IsLoaded()) GTEST_SKIP() << "Needs the simulator";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    devices_ = 2;
    in_ = Ints();
    out_ = Ints();
    std::iota(host_.begin(), host_.end(), 0);
    EXPECT_OK(cudaMemcpy(in_, host_.data(), kCount * sizeof(int), cudaMemcpyHostToDevice));
    EXPECT_OK(cudaDeviceSynchronize());
  }

  int* Ints() { return reinterpret_cast<int*>(Device(kCount * sizeof(int))); }

  // The error is sticky, so `launch` runs in a process of its own.
  static void ExpectTrap(const std::function<void()>& launch, cudaError_t error,
                         const std::string& report) {
    const auto run = [&] {
      launch();
      std::_Exit(cudaDeviceSynchronize() == error && cudaGetLastError() == error ? 0 : 1);
    };
    EXPECT_EXIT(run(), testing::ExitedWithCode(0), report);
  }

  void ExpectOutput(int count, const std::function<int(int)>& expected) {
    std::vector<int> values(count);
    EXPECT_OK(cudaMemcpy(values.data(), out_, count * sizeof(int), cudaMemcpyDeviceToHost));
    for (int i = 0; i < count; ++i) ASSERT_EQ(values[i], expected(i)) << "at " << i;
  }

  std::vector<int> host_ = std::vector<int>(kCount);
  int* in_ = nullptr;
  int* out_ = nullptr;
};

TEST_F(KernelDeathTest, AnOverrun) {
  ExpectTrap([&] { planted::Increment(in_, out_, kCount, false); }, cudaErrorIllegalAddress,
             "IncrementKernel.*thread .22, 0, 0. of block .2, 0, 0., at ld.global.u32, reads 4 "
             "bytes.*outside every live allocation");
  ExpectTrap([&] { planted::Increment(in_, out_ + 1, kCount, true); }, cudaErrorIllegalAddress,
             "writes 4 bytes.*outside every live allocation");
  planted::Increment(in_, out_, kCount, true);
  ExpectOutput(kCount, [](int i) { return i + 1; });
}

TEST_F(KernelDeathTest, AVectorThatStraddlesTheEnd) {
  ExpectTrap([&] { planted::SumFour(in_ + 147, out_, false); }, cudaErrorIllegalAddress,
             "reads 16 bytes.*outside its allocation of 600 bytes");
  planted::SumFour(in_ + 143, out_, false);
  ExpectOutput(1, [](int) { return 144 + 145 + 146 + 147; });
}

TEST_F(KernelDeathTest, AMisalignedLoad) {
  ExpectTrap([&] { planted::SumFour(in_, out_, false); }, cudaErrorMisalignedAddress,
             "reads 16 bytes.*misaligned");
  planted::SumFour(in_, out_, true);
  ExpectOutput(1, [](int) { return 10; });
}

TEST_F(KernelDeathTest, MulticastAddressesAreOnlyForFencedMultimemInstructions) {
  const Team team;
  ExpectTrap([&] { planted::SumToAll(team.all(), false); }, cudaErrorLaunchFailure,
             "no fence.proxy.alias");
  ExpectTrap([&] { planted::SumToAll(team.own(0), true); }, cudaErrorIllegalAddress,
             "is not a multicast address");
  ExpectTrap([&] { planted::Increment(reinterpret_cast<int*>(team.all()), out_, 1, true); },
             cudaErrorIllegalAddress, "only for multimem");
  EXPECT_STATUS(cudaMemset(team.all(), 0, 4), cudaErrorInvalidValue);
}

TEST_F(KernelDeathTest, MemoryThatIsNotTheDevicesOwn) {
  const auto expect_trap = [&](const void* in, const std::string& report) {
    ExpectTrap([&] { planted::Increment(static_cast<const int*>(in), out_, kCount, true); },
               cudaErrorIllegalAddress, report);
  };
  expect_trap(host_.data(), "is not device memory");
  expect_trap(Pinned(), "is not device memory");
  EXPECT_OK(cudaSetDevice(1));
  const int* foreign = Ints();
  EXPECT_OK(cudaSetDevice(0));
  expect_trap(foreign, "is on device 1");
  void* freed = nullptr;
  EXPECT_OK(cudaMalloc(&freed, kSize));
  EXPECT_OK(cudaFree(freed));
  expect_trap(freed, "outside every live allocation");
}

TEST_F(KernelDeathTest, MisuseOfSharedMemoryAndBarriers) {
  const auto expect_trap = [&](Bug bug, cudaError_t error, const std::string& report) {
    ExpectTrap([&] { planted::Reverse(in_, out_, bug); }, error, report);
  };
  expect_trap(Bug::kNoFirstBarrier, cudaErrorLaunchFailure,
              "reads byte.*__syncthreads.. is missing");
  expect_trap(Bug::kNoSecondBarrier, cudaErrorLaunchFailure, "__syncthreads.. is missing");
  expect_trap(Bug::kDivergentBarrier, cudaErrorLaunchFailure, "waiting elsewhere");
  expect_trap(Bug::kOverrun, cudaErrorIllegalAddress, "writes byte 256 of shared memory");
  planted::Reverse(in_, out_, Bug::kNone);
  ExpectOutput(128, [](int i) { return i ^ 63; });
}

TEST_F(KernelDeathTest, AFullMaskInAPartialWarp) {
  ExpectTrap([&] { planted::SwapPairs(in_, out_, false); }, cudaErrorLaunchFailure,
             "thread .32, 0, 0.*lanes that its warp does not have");
  planted::SwapPairs(in_, out_, true);
  ExpectOutput(48, [](int i) { return i ^ 1; });
}

TEST_F(KernelDeathTest, KernelsOnUnorderedStreamsRaceOnlyWhereTheyMeet) {
  cudaStream_t first = NewStream();
  cudaStream_t second = NewStream();
  const auto launch = [&](int overlap) {
    planted::Increment(in_, out_, 70 + overlap, true, first);
    planted::Increment(in_ + 70, out_ + 70, 80, true, second);
  };
  ExpectTrap([&] { launch(1); }, cudaErrorIllegalAddress, "race(.|\n)*IncrementKernel");
  launch(0);
  EXPECT_OK(cudaDeviceSynchronize());
  ExpectOutput(kCount, [](int i) { return i + 1; });
}

TEST_F(KernelDeathTest, AnUnknownInstructionIsRefusedByName) {
  const auto run = [] {
    planted::CountEvent();
    std::_Exit(cudaGetLastError() == cudaErrorNotSupported ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "CountEventKernel.*the instruction pmevent");
}

TEST_F(KernelDeathTest, LaunchesKeepToTheLimitsAndAreCounted) {
  const auto launches = [] {
    for (const KernelUse& kernel : Kernels()) {
      if (kernel.name.find("NumberKernel(int*)") != std::string::npos) return kernel.launches;
    }
    return std::int64_t{-1};
  };
  const std::int64_t before = launches();
  for (const auto& [grid, block] : {std::pair(dim3(0), dim3(1)),
                                    {dim3(1, 65536), dim3(1)},
                                    {dim3(1), dim3(33, 32)},
                                    {dim3(1), dim3(1, 1, 65)}}) {
    planted::Number(out_, grid, block);
    EXPECT_STATUS(cudaGetLastError(), cudaErrorInvalidValue);
  }
  planted::Number(out_, dim3(1, 3, 2), dim3(4, 3, 2));
  ExpectOutput(144, [](int i) { return i; });
  EXPECT_EQ(launches(), before + 1);

  cudaStream_t stream = NewStream();
  EXPECT_OK(cudaSetDevice(1));
  planted::Increment(in_, out_, kCount, true, stream);
  EXPECT_STATUS(cudaGetLastError(), cudaErrorInvalidResourceHandle);
}

}  // namespace
}  // namespace cuda_sim
