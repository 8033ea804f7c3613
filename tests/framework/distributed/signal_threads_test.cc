// Threads of one rank that share a channel.
#include <chrono>
#include <thread>

#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

constexpr int kThreads = 2;
constexpr int kSignalsPerThread = 5000;

// A signal that is lost, or taken twice, leaves one side waiting at the end.
TEST(SignalThreads, EachSignalIsTakenOnce) {
  SKIP_ON_SIMULATOR();
  OnRanks(Exactly(2), [](const ProcessGroup& group) {
    const SymmetricMemory peers = Rendezvous(SymmetricEmpty({1}, DType::kInt8, kCpu, group), group);
    const SignalOptions options = {.timeout = std::chrono::seconds(20)};
    const auto work = [&] {
      for (int i = 0; i < kSignalsPerThread; ++i) {
        if (group.rank() == 0) {
          peers.PutSignal(1, options);
        } else {
          peers.WaitSignal(0, options);
        }
      }
      for (int i = 0; i < kSignalsPerThread; ++i) peers.Barrier(options);
    };
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) thread = std::jthread([&] { EXPECT_NO_THROW(work()); });
    threads.clear();
    group.Barrier();
  });
}

}  // namespace
}  // namespace paddle_lite::test
