// Exit, and threads that end.
#include <optional>
#include <thread>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// Made before the library or CUDA is first used, and so destroyed after all that they make.
struct Globals {
  ~Globals() {
    if (!tensors.empty() && FromVector({1, 2}, kCpu).Slice(1, 2).item<int>() != 2) std::abort();
  }
  std::optional<Stream> owned;
  std::optional<Stream> borrowed;
  std::vector<Tensor> tensors;
  std::vector<Event> events;
} globals;

TEST(Exit, GlobalTensorsOutliveMainSilently) {
  InFreshProcess(
      [] {
        const Place device = Exists(kGpu0) ? kGpu0 : kCpu;
        const Stream& stream = globals.owned.emplace(device);
        const Tensor pinned = Zeros({1 << 20}, DType::kFloat32, kPinned);
        const Tensor wrapped = Wrap(pinned.data<void>(), {4}, DType::kFloat32, kPinned);
        globals.tensors = {pinned, wrapped, pinned.To(kCpu), wrapped.ToAsync(device, stream)};
        globals.events = {stream.Record()};
        if (is_cpu_place(device)) return;
        globals.borrowed = Stream::Borrow(device, stream.native_handle());
        globals.tensors.push_back(pinned.ToAsync(device, *globals.borrowed));
        SetFlag("use_system_allocator", "true");
        globals.tensors.push_back(Empty({4}, DType::kInt8, kPinned));
      },
      "^$");
}

class ThreadEnds : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(ThreadEnds);

TEST_P(ThreadEnds, TheirCachedBlocksServeTheNextThread) {
  for (int i = 0; i < 200; ++i) {
    std::jthread([] {
      static thread_local Tensor last_to_go;
      last_to_go = Empty({100 * 1024}, DType::kUInt8, GetParam());
      Empty({200 * 1024}, DType::kUInt8, GetParam());
    }).join();
  }
  EXPECT_EQ(memory::Used(GetParam()), 0);
  EXPECT_LE(memory::GetStats(GetParam()).peak_reserved, 2 * kMiB);
  memory::Release(GetParam());
  EXPECT_EQ(memory::GetStats(GetParam()).reserved, 0);
}

}  // namespace
}  // namespace paddle_lite::test
