// Jobs that need nearly all of their limit.
#include <filesystem>
#include <optional>
#include <random>
#include <set>

#include "tests/support/qemu.h"
#include "tests/support/simulator_option.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Alloc;
using memory::Allocation;
using memory::GetStats;
using memory::SetLimit;

std::size_t MiB(double count) { return static_cast<std::size_t>(count * kMiB); }

// Runs `step` until it is out of memory.
void UntilFull(const std::function<void()>& step) {
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"Out of memory"}, [&] {
    while (true) step();
  }));
}

double ShareThatEqualBlocksFill(Place place, std::size_t limit, std::size_t bytes) {
  SetLimit(place, 0);
  SetLimit(place, limit);
  std::vector<Allocation> blocks;
  UntilFull([&] { blocks.push_back(Alloc(place, bytes)); });
  return static_cast<double>(blocks.size() * bytes) / static_cast<double>(limit);
}

TEST(WholeLimit, EqualBlocksFillADevice) {
  SKIP_WITHOUT(kGpu0);
  for (const auto& [backend, least] : {std::pair{"auto", 0.97}, {"malloc", 0.95}}) {
    SetFlag("gpu_memory_backend", backend);
    for (const double size : {0.51, 0.67, 5.5, 8.1, 9., 12.}) {
      EXPECT_GE(ShareThatEqualBlocksFill(kGpu0, kGiB, MiB(size)), least) << size << " " << backend;
    }
  }
}

TEST(WholeLimit, EqualBlocksFillPinnedMemory) {
  SetFlag("pinned_memory_backend", "pageable");
  for (const double size : {0.2, 0.51, 0.67, 5.5}) {
    EXPECT_GE(ShareThatEqualBlocksFill(kPinned, kGiB, MiB(size)), 0.9) << size;
  }
}

TEST(WholeLimit, AModelLoadsUnderLittleMoreThanItsSize) {
  SKIP_WITHOUT(kGpu0);
  constexpr std::size_t kEach = sizeof(BFloat16) * 3072 * 1536;
  std::string header;
  for (std::size_t i = 0; i < 72; ++i) {
    header += StrCat(i == 0 ? "{" : ",", "\"w", i, R"(":{"dtype":"BF16","shape":[3072,1536],)",
                     R"("data_offsets":[)", i * kEach, ",", (i + 1) * kEach, "]}");
  }
  header += "}";
  const std::uint64_t length = header.size();
  const TempFolder folder;
  const std::string path = folder.Write(
      "model.safetensors", std::string(reinterpret_cast<const char*>(&length), 8) + header);
  std::filesystem::resize_file(path, 8 + length + 72 * kEach);
  SetLimit(kGpu0, 660 * kMiB);
  EXPECT_EQ(LoadSafetensors(path, kGpu0).size(), 72);
}

TEST(WholeLimit, GrowingCachesFillADevice) {
  SKIP_WITHOUT(kGpu0);
  SetLimit(kGpu0, kGiB);
  std::vector<std::optional<Allocation>> buffers(64);
  std::size_t bytes = 4 * kMiB;
  UntilFull([&] {
    bytes += 300 * kKiB;
    for (auto& buffer : buffers) buffer = Alloc(kGpu0, bytes);
  });
  EXPECT_GE(memory::Used(kGpu0), 0.95 * kGiB);
}

TEST(WholeLimit, TheFractionThatWasTakenAheadDoesNotStandInTheWay) {
  SKIP_WITHOUT_SIMULATOR();
  const SimulatorOption small_device("--memory_mb=2048");
  InFreshProcess([] {
    SetFlag("fraction_of_gpu_memory_to_use", "0.92");
    for (const auto& [place, backend] : {std::pair{kGpu0, "auto"}, {kGpu1, "malloc"}}) {
      SetFlag("gpu_memory_backend", backend);
      const Allocation held = Alloc(place, 10);
      EXPECT_GE(GetStats(place).reserved, 1884 * kMiB);
      EXPECT_NO_THROW(Alloc(place, 1900 * kMiB)) << backend;
    }
  });
}

TEST(WholeLimit, ALlamaOnALargeDeviceTakesFewHandles) {
  SKIP_WITHOUT_SIMULATOR();
  const SimulatorOption large_device("--memory_mb=81920");
  InFreshProcess([] {
    struct Llama {
      std::size_t hidden, keys, inner, words;
    };
    for (const Llama llama : {Llama{3072, 1024, 8192, 128256},
                              {4096, 4096, 11008, 32016},
                              {4096, 1024, 14336, 128256},
                              {4096, 4096, 11008, 32000},
                              {5120, 5120, 13824, 32000}}) {
      const std::int64_t before = cuda_sim::CallCount("cuMemCreate");
      std::vector<Allocation> weights;
      const auto add = [&](std::size_t rows) {
        weights.push_back(Alloc(kGpu0, 2 * rows * llama.hidden));
      };
      add(llama.words);
      add(llama.words);
      while (memory::Used(kGpu0) < 16 * kGiB) {
        for (const std::size_t rows :
             {std::size_t{1}, llama.hidden, llama.keys, llama.keys, llama.hidden, std::size_t{1},
              llama.inner, llama.inner, llama.inner}) {
          add(rows);
        }
      }
      const std::int64_t handles = cuda_sim::CallCount("cuMemCreate") - before;

      EXPECT_LE(handles, 600) << llama.inner;
      EXPECT_LE(GetStats(kGpu0).reserved, 1.005 * memory::Used(kGpu0));
      weights.clear();
      ContextStream(kGpu0).Wait();
      memory::Release(kGpu0);
    }
  });
}

TEST(WholeLimit, OnALargeDeviceALiveBlockDoesNotHoldItsNeighboursHandles) {
  SKIP_WITHOUT_SIMULATOR();
  const SimulatorOption large_device("--memory_mb=81920");
  InFreshProcess([] {
    const memory::Arena arena(kGpu0);
    const auto in_use = arena.Use();
    for (const double size : {25., 32., 63., 100.1}) {
      std::vector<std::optional<Allocation>> blocks(16);
      for (auto& block : blocks) block = Alloc(kGpu0, MiB(size));
      if (size == 25) {
        arena.Sleep({.discard = true});
        arena.Wake();
      }
      for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i].reset();
      ContextStream(kGpu0).Wait();
      memory::Release(kGpu0);
      EXPECT_LE(GetStats(kGpu0).reserved, 8 * MiB(size + 4)) << size;
      blocks.clear();
      ContextStream(kGpu0).Wait();
      memory::Release(kGpu0);
    }
  });
}

class Offloading : public OnEachPlace {
 protected:
  void SetUp() override {
    OnEachPlace::SetUp();
    SetFlag("pinned_memory_backend", "pageable");
  }
  Tensor Bytes(std::size_t count) const {
    return Empty({static_cast<std::int64_t>(count)}, DType::kUInt8, GetParam());
  }

  Offloader states_;
};
INSTANTIATE_TEST_SUITE_P(, Offloading, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(Offloading, ReleaseReturnsEveryPageWithNoLiveBlock) {
  const Place place = GetParam();
  const std::size_t page = is_cpu_place(place) ? PageSize() : kHugePage;
  SetLimit(place, kGiB);
  std::vector<Tensor> tensors;
  std::set<std::uintptr_t> pages_that_stay;
  for (int i = 0; i < 16; ++i) {
    const Tensor& tensor = tensors.emplace_back(Bytes(MiB(0.7 + 0.4 * i)));
    if (i % 2 == 0) {
      states_.Add("state", tensor);
      continue;
    }
    const std::uintptr_t start = Address(tensor.data<const void>());
    for (std::uintptr_t at = start / page; at <= (start + tensor.nbytes() - 1) / page; ++at) {
      pages_that_stay.insert(at);
    }
  }
  states_.Offload({"state"}, kPinned);
  memory::Release(place);
  EXPECT_EQ(GetStats(place).reserved, pages_that_stay.size() * page);
}

TEST_P(Offloading, TensorsComeBackUnderTheLimitThatHeldThem) {
  const Place place = GetParam();
  unsigned seeds = kSanitized ? 20 : 200;
  // Each seed reserves 64 GiB of addresses anew, for which QEMU 7 keeps 384 MiB for good.
  if (IsUnderQemu()) seeds = 4;
  for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    SetLimit(place, 0);
    SetLimit(place, kGiB);
    std::vector<Tensor> tensors(12);
    for (Tensor& tensor : tensors) {
      tensor = Bytes(1 + random() % (random() % 4 == 0 ? 100 * kKiB : 3 * kMiB));
      if (seed % 4 == 0 || random() % 3 > 0) states_.Add("state", tensor);
    }
    states_.Add("state", tensors.front());
    memory::Release(place);
    SetLimit(place, GetStats(place).reserved);
    states_.Offload({"state"}, kPinned);
    if (seed % 2 == 0) memory::Release(place);
    EXPECT_NO_THROW(states_.Reload({"state"}));
  }
}

}  // namespace
}  // namespace paddle_lite::test
