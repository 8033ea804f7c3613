#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

TEST(DeviceContexts, AnApplicationMakesItsOwnOnAHostPlace) {
  const CPUDeviceContext cpu;
  EXPECT_EQ(cpu.place(), kCpu);
  EXPECT_EQ(CPUDeviceContext(kCpu).num_threads(), ThreadCount());
  EXPECT_EQ(CUDAPinnedDeviceContext().stream().place(), kPinned);
  EXPECT_EQ(Full({1}, 3, DType::kFloat32, kCpu, cpu.stream()).item<float>(), 3);
}

TEST(DeviceContexts, APlaceOfAnotherKindOrAnAbsentDeviceIsRefused) {
  const auto invalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Throws(invalid, {"cuda:0", "Make a CUDADeviceContext"},
                     [] { const CPUDeviceContext context(kGpu0); }));
  EXPECT_TRUE(Throws(invalid, {"Make a CPUDeviceContext"},
                     [] { const CUDAPinnedDeviceContext context(kCpu); }));
  EXPECT_TRUE(Throws(invalid, {"pinned"}, [] { const CUDADeviceContext context(kPinned); }));
  EXPECT_TRUE(Throws(invalid, {"cpu"}, [] { const CUDADeviceContext context{Stream(kCpu)}; }));
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"cuda:999"},
                     [] { const CUDADeviceContext context(CUDAPlace(999)); }));
}

}  // namespace
}  // namespace paddle_lite::test
