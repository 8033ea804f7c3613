// Four ranks on two machines, over callbacks that behave as a network's do: a rank notices only the
// end of the one that it is waiting for.
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>
#include <system_error>
#include <thread>

#include "framework/distributed/multi_node/network_engine.h"
#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;

class Network {
 public:
  explicit Network(const ProcessGroup& base) : rank_(base.rank()) {
    for (int other = 0; other < base.size(); ++other) {
      if (other == rank_) continue;
      links_.emplace(other, base.Subgroup({std::min(rank_, other), std::max(rank_, other)},
                                          GroupOptions{.timeout = 20s}));
    }
  }

  ProcessGroup MakeGroup(bool with_sum, int on_first_machine = 2) {
    distributed::NetworkEngine engine =
        distributed::MakeEngine(CallbacksAmong({0, 1, 2, 3}, with_sum));
    engine.machine = rank_ < on_first_machine ? "first" : "second";
    return distributed::MakeProcessGroup([&](auto) { return engine; }, {.timeout = 20s});
  }

  std::function<void(std::size_t bytes)> before_sending = [](std::size_t) {};

 private:
  void Pass(void* data, std::size_t bytes, int from, int to) {
    if (rank_ != from && rank_ != to) return;
    links_.at(rank_ == from ? to : from)
        .Broadcast(Wrap(data, {static_cast<std::int64_t>(bytes)}, DType::kUInt8, kCpu),
                   from < to ? 0 : 1);
  }

  // Through the first of `ranks`.
  void AllGather(const std::vector<int>& ranks, std::byte* all, const void* mine,
                 std::size_t bytes) {
    before_sending(bytes);
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (ranks[i] == rank_) std::memcpy(all + i * bytes, mine, bytes);
      if (i > 0) Pass(all + i * bytes, bytes, ranks[i], ranks[0]);
    }
    for (std::size_t i = 1; i < ranks.size(); ++i) {
      Pass(all, ranks.size() * bytes, ranks[0], ranks[i]);
    }
  }

  // It takes subgroups of the world only, and sums only float32 among two.
  GroupCallbacks CallbacksAmong(const std::vector<int>& ranks, bool with_sum) {
    GroupCallbacks calls = {static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin()),
                            static_cast<int>(ranks.size())};
    calls.all_gather = [=, this](void* all, const void* mine, std::size_t bytes) {
      AllGather(ranks, static_cast<std::byte*>(all), mine, bytes);
    };
    calls.subgroup = [=, this](const auto& part) { return CallbacksAmong(part, with_sum); };
    if (!with_sum) return calls;
    calls.all_reduce_sum = [gather = calls.all_gather](void* data, std::size_t count, DType) {
      std::vector<float> both(2 * count);
      gather(both.data(), data, count * sizeof(float));
      for (std::size_t i = 0; i < count; ++i)
        static_cast<float*>(data)[i] = both[i] + both[count + i];
    };
    return calls;
  }

  int rank_;
  std::map<int, ProcessGroup> links_;
};

// The survivors stay until all of them have thrown, since a rank that ends would tell the others.
void ExpectAllToThrow(const ProcessGroup& base, int victim, const std::function<void()>& call) {
  std::optional<ProcessGroup> survivors;
  if (base.rank() != victim) survivors = base.Subgroup({0, 1, 5 - victim});
  base.Barrier();
  EXPECT_TRUE(Throws(kUnavailable, {victim == 2 ? "Rank 2" : "Rank 3"}, call));
  if (survivors) survivors->Barrier();
}

void KillBetweenCalls(int victim) {
  OnRanks({.size = 4, .killed = victim}, [&](const ProcessGroup& base) {
    Network network(base);
    const ProcessGroup group = network.MakeGroup(/*with_sum=*/true);
    ExpectAllToThrow(base, victim, [&] {
      if (group.rank() == victim) raise(SIGKILL);
      group.Barrier();
    });
  });
}

void KillInALongAllReduce(bool with_sum) {
  OnRanks({.size = 4, .killed = 3}, [&](const ProcessGroup& base) {
    const Tensor last_pid = Full({}, getpid(), DType::kInt32, kCpu);
    base.Broadcast(last_pid, 3);
    Network network(base);
    const ProcessGroup group = network.MakeGroup(with_sum);
    bool killed = false;
    network.before_sending = [&](std::size_t bytes) {
      if (base.rank() != 2 || bytes < kMiB || std::exchange(killed, true)) return;
      kill(last_pid.item<int>(), SIGKILL);
    };
    const Tensor two_pieces = Zeros({1'100'000}, DType::kFloat32, kCpu);
    ExpectAllToThrow(base, 3, [&] { group.AllReduce(two_pieces); });
  });
}

TEST(Callbacks, AllNameAnotherMachinesFirstRankThatIsKilled) { KillBetweenCalls(2); }
TEST(Callbacks, AllNameAnotherMachinesSecondRankThatIsKilled) { KillBetweenCalls(3); }
TEST(Callbacks, AllNameARankThatIsKilledBetweenTwoSums) { KillInALongAllReduce(true); }
TEST(Callbacks, AllNameARankThatIsKilledBetweenTwoGathers) { KillInALongAllReduce(false); }

TEST(Callbacks, AFirstRankThatComesAfterItsNeighbourWasKilledTellsTheOtherMachine) {
  OnRanks({.size = 4, .killed = 3}, [](const ProcessGroup& base) {
    Network network(base);
    const ProcessGroup group = network.MakeGroup(/*with_sum=*/true, /*on_first_machine=*/1);
    ExpectAllToThrow(base, 3, [&] {
      if (group.rank() == 3) raise(SIGKILL);
      if (group.rank() == 1) std::this_thread::sleep_for(200ms);
      group.Barrier();
    });
  });
}

TEST(Callbacks, OneThatTimesOutClosesTheGroupWithATimeout) {
  const auto fails_with = [](ErrorCode code, std::chrono::milliseconds timeout,
                             const std::function<void()>& failure) {
    std::function<void()> hook = [] {};
    GroupCallbacks callbacks;
    callbacks.all_gather = [&](void* all, const void* mine, std::size_t bytes) {
      hook();
      std::memcpy(all, mine, bytes);
    };
    const ProcessGroup group =
        ProcessGroup::FromCallbacks(callbacks, {timeout, CollectiveBackend::kCallbacks});
    hook = failure;
    EXPECT_TRUE(Throws(code, {"no answer"}, [&] { group.Barrier(); }));
    return Throws(code, {"no answer", "closed"}, [&] { group.Barrier(); });
  };
  EXPECT_TRUE(fails_with(kExternal, 60s, [] { throw std::runtime_error("no answer"); }));
  EXPECT_TRUE(fails_with(kExecutionTimeout, 60s, [] {
    throw std::system_error(std::make_error_code(std::errc::timed_out), "no answer");
  }));
  EXPECT_TRUE(fails_with(kExecutionTimeout, 20ms, [] {
    std::this_thread::sleep_for(20ms);
    throw std::runtime_error("no answer");
  }));
}

}  // namespace
}  // namespace paddle_lite::test
