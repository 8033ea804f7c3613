#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory_resource>
#include <thread>

#include "memory/pool/pool_registry.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

class Resources : public OnEachPlace {
 protected:
  const Place place = GetParam();
  std::pmr::memory_resource* const resource = memory::Resource(place);
};
INSTANTIATE_TEST_SUITE_P(, Resources, testing::Values(kCpu, kPinned),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(Resources, ServeAnySizeAndAlignmentFromThePool) {
  const std::size_t before = memory::Used(place);
  for (std::size_t alignment = 1; alignment <= 4 * kMiB; alignment *= 2) {
    for (const std::size_t bytes : {0, 1, 40, 41, 64, 4097, 300'001}) {
      void* first = resource->allocate(bytes, alignment);
      void* second = resource->allocate(bytes, alignment);
      EXPECT_NE(first, second);
      EXPECT_EQ(Address(first) % alignment + Address(second) % alignment, 0);
      EXPECT_GE(memory::Used(place) - before, 2 * bytes);
      std::memset(first, 0xFF, bytes);
      std::memset(second, 0xFF, bytes);
      resource->deallocate(first, bytes, alignment);
      resource->deallocate(second, bytes, alignment);
      ASSERT_EQ(memory::Used(place), before);
    }
  }
  EXPECT_TRUE(memory::PoolOf(place).CheckInvariants());
}

TEST_P(Resources, ObeyTheLimit) {
  const std::size_t limit = memory::GetStats(place).limit;
  memory::Release(place);
  memory::SetLimit(place, 8 * kMiB);
  std::pmr::vector<char> kept(kMiB, 'a', resource);
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"8 MiB"}, [&] { kept.resize(9 * kMiB); }));
  EXPECT_EQ(kept.size(), kMiB);
  // Volatile, since the compiler refuses these where it can see them.
  const volatile std::size_t most = std::numeric_limits<std::size_t>::max();
  const volatile std::size_t odd = 24;
  const auto ask = [&](std::size_t bytes, std::size_t alignment) {
    return [=, this] { resource->deallocate(resource->allocate(bytes, alignment), bytes); };
  };
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {}, ask(most, 8)));
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {}, ask(8, most / 2 + 1)));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"24", "power of two"}, ask(8, odd)));
  memory::SetLimit(place, limit);
}

TEST(Resource, TakesNothingFromAnArena) {
  const memory::Arena arena(kCpu);
  const memory::Arena::InUse use = arena.Use();
  const std::pmr::vector<int> values(kMiB, 7, memory::Resource(kCpu));
  arena.Sleep({.discard = true});
  EXPECT_EQ(values[kMiB / 2], 7);
}

TEST_P(Resources, LetOneThreadFreeWhatAnotherAllocated) {
  const std::size_t before = memory::Used(place);
  std::vector<std::pmr::vector<std::pmr::string>> lists;
  for (int i = 0; i < 4; ++i) lists.emplace_back(resource);
  const auto in_threads = [&](auto work) {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < lists.size(); ++i) threads.emplace_back(work, i);
  };
  in_threads([&](std::size_t i) {
    for (std::size_t n = 0; n < 2000; ++n) lists[i].emplace_back(n, static_cast<char>('a' + i));
  });
  in_threads([&](std::size_t i) {
    const auto list = std::move(lists[i]);
    for (const std::pmr::string& text : list) {
      ASSERT_EQ(text.find_first_not_of(static_cast<char>('a' + i)), std::string::npos);
    }
  });
  EXPECT_EQ(memory::Used(place), before);
}

TEST(Resource, IsOnePerHostPlaceAndRefusesADevice) {
  EXPECT_EQ(memory::Resource(kCpu), memory::Resource(kCpu));
  EXPECT_FALSE(memory::Resource(kCpu)->is_equal(*memory::Resource(kPinned)));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"cuda:0", "CUDAPinnedPlace()"},
                     [] { memory::Resource(kGpu0); }));
}

TEST(Resource, WorksDuringStaticDestruction) {
  static constexpr int kServed = 42;
  const auto use_at_exit = [] {
    // Registered before the resource is first asked for, so it runs after anything made then ends.
    std::atexit([] {
      const std::pmr::vector<int> late(1000, kServed, memory::Resource(kPinned));
      _exit(late.back());
    });
    static const std::pmr::vector<int> kEarly(1000, 1, memory::Resource(kPinned));
    std::exit(kEarly.back());
  };
  EXPECT_EXIT(use_at_exit(), testing::ExitedWithCode(kServed), "");
}

}  // namespace
}  // namespace paddle_lite::test
