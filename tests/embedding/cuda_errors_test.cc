// What the library makes of particular CUDA errors.
#include <cuda_runtime_api.h>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// Those that driver_types.h says end a process's use of CUDA.
TEST(CudaErrors, AStickyOneSaysThatTheProcessMustRestart) {
  SKIP_WITHOUT_SIMULATOR();
  InFreshProcess([] {
    ASSERT_TRUE(MapsPages(kGpu0));
    const auto message = [](int code) -> std::string {
      cuda_sim::FailNth("cuMemCreate", 1, code);
      try {
        memory::Alloc(kGpu0, 1);
      } catch (const Error& error) {
        cuda_sim::ClearFaults();
        return error.what();
      }
      return "no error";
    };
    for (const int code : {226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}) {
      EXPECT_NE(message(code).find("process restarts"), std::string::npos) << code;
    }
    EXPECT_EQ(message(cudaErrorUnknown).find("process restarts"), std::string::npos);
  });
}

// Drivers report a system that cannot pin more in each of these ways.
TEST(CudaErrors, ARefusalToPinLeavesThePageablePath) {
  SKIP_WITHOUT_SIMULATOR();
  const TempFolder folder;
  const std::string path = folder.path() + "/model.safetensors";
  const auto bytes = RandomBytes(1000, 1);
  SaveSafetensors(path, {{"weight", FromVector(bytes, kCpu)}});
  for (const int code :
       {cudaErrorMemoryAllocation, cudaErrorInvalidValue, cudaErrorOperatingSystem}) {
    memory::Release(kPinned);
    for (int nth = 1; nth <= 100; ++nth) cuda_sim::FailNth("cudaHostAlloc", nth, code);
    EXPECT_EQ(ToVector<std::uint8_t>(LoadSafetensors(path, kGpu0).at("weight")), bytes);
    EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"cudaHostAlloc refused"},
                       [] { memory::Alloc(kPinned, kMiB); }));
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    cuda_sim::ClearFaults();
  }
}

}  // namespace
}  // namespace paddle_lite::test
