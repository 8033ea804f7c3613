#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

#if defined(__SANITIZE_THREAD__)
constexpr bool kChildMayStartThreads = false;  // TSan ends a child that does.
#else
constexpr bool kChildMayStartThreads = true;
#endif

// Whether `child` returns true in a forked process, within a minute.
bool SucceedsInChild(const std::function<bool()>& child) {
  const pid_t pid = fork();
  if (pid == 0) {
    alarm(60);
    _exit(child() ? 0 : 1);
  }
  int status = -1;
  return waitpid(pid, &status, 0) == pid && status == 0;
}

TEST(Fork, WhileOtherThreadsAllocateTheChildDropsTensorsAndUsesTheCpu) {
  SetFlag("paddle_num_threads", kChildMayStartThreads ? "2" : "1");
  const Place device = Exists(kGpu0) ? kGpu0 : kCpu;
  std::vector<Tensor> inherited;
  {
    const Stream stream(device);
    const Tensor pinned = Full({1000}, 1, DType::kFloat32, kPinned);
    inherited = {pinned, pinned.ToAsync(device, stream), Full({1 << 20}, 2, DType::kFloat32, kCpu)};
  }
  std::atomic<bool> stop = false;
  const auto churn = [&](Place place) {
    for (std::int64_t round = 0; !stop; ++round) {
      Empty({64 << round % 17}, DType::kUInt8, place);
      if (round % 64 == 0) memory::Release(place);
      if (round % 64 == 1) SetFlag("init_allocated_mem", "false");
      if (round % 512 == 2) Zeros({1 << 20}, DType::kFloat32, kCpu);
    }
  };
  std::vector<std::jthread> threads;
  // A fork can leave a sanitizer's own malloc locked.
  for (const Place place : {kCpu, kPinned, device}) {
    if (!kSanitized) threads.emplace_back(churn, place);
  }
  const bool counts_calls = SimulatorSees(device);
  for (int round = 0; round < (kSanitized ? 2 : 40); ++round) {
    EXPECT_TRUE(SucceedsInChild([&] {
      const std::int64_t calls = counts_calls ? cuda_sim::CallCount("*") : 0;
      const Tensor kept = inherited.back();
      inherited.clear();
      SetFlag("fraction_of_cpu_memory_to_use", "0.5");
      const float norm =
          GlobalNorm({kept.Clone(), Zeros({10}, DType::kFloat16, kCpu)}, kCpu).item<float>();
      for (const Place place : {kCpu, kPinned, device}) memory::Release(place);
      return norm == 2048 && (!counts_calls || cuda_sim::CallCount("*") == calls);
    }));
  }
  stop = true;
}

TEST(Fork, TheChildIsToldWhyItHasNoGpu) {
  SKIP_WITHOUT(kGpu0);
  const Tensor pinned = FromVector({1}, kPinned);
  const Tensor device = pinned.To(kGpu0);
  const Tensor declared = pinned.To(kCpu);
  declared.data<const int>(ContextStream(kGpu0));
  EXPECT_TRUE(SucceedsInChild([&] {
    const auto refused = [](const std::function<void()>& call) {
      return Throws(ErrorCode::kUnavailable, {"forked after CUDA"}, call);
    };
    declared.Fill(2);
    return CUDADeviceCount() == 0 && refused([&] { pinned.data<int>(); }) &&
           refused([&] { device.To(kCpu); }) && refused([] { memory::Alloc(kGpu0, 1); }) &&
           refused([] { memory::Alloc(kPinned, 1); });
  }));
  EXPECT_EQ(device.item<int>(), 1);
}

TEST(Fork, BeforeCudaIsTouchedTheChildMayUseIt) {
  SKIP_WITHOUT_SIMULATOR();
  if (!kChildMayStartThreads) GTEST_SKIP() << "TSan forbids the simulator's threads in a child";
  InFreshProcess([] {
    const Tensor host = FromVector({1}, kCpu);
    EXPECT_TRUE(SucceedsInChild([&] { return host.To(kGpu0).item<int>() == 1; }));
  });
}

}  // namespace
}  // namespace paddle_lite::test
