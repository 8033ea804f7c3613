// Two threads that each have a group.
#include <atomic>
#include <future>
#include <semaphore>
#include <thread>

#include "tests/framework/distributed/cuda_ipc/on_devices.h"
#include "tests/framework/distributed/hooked_group.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;

// A group and its tensor. Its calls on another thread stop just after the ranks have agreed.
class Caller {
 public:
  Caller(const ProcessGroup& world, Place place)
      : tensor_(Full({4}, 1, DType::kFloat32, place)), group_(HookedGroup(world, [this] {
          if (!stops_.exchange(false)) return;
          stopped_.release();
          resumed_.acquire();
        })) {
    group_.AllReduce(tensor_);
  }

  void Start(const Stream& stream) {
    stops_ = true;
    tensor_.Fill(1);
    call_ = std::async(std::launch::async, [this, stream] {
      group_.AllReduce(tensor_, ReduceOp::kSum, {.stream = stream});
    });
  }
  void AwaitStop() { stopped_.acquire(); }
  void Resume() { resumed_.release(); }

  // The call's error, if it had one.
  std::optional<Error> Finish() {
    try {
      call_.get();
      return std::nullopt;
    } catch (const Error& error) {
      return error;
    }
  }
  void Repeat() const { group_.AllReduce(tensor_); }
  std::vector<int> Values() const { return ToVector<int>(tensor_); }

 private:
  std::atomic<bool> stops_ = false;
  std::binary_semaphore stopped_{0};
  std::binary_semaphore resumed_{0};
  const Tensor tensor_;
  const ProcessGroup group_;
  std::future<void> call_;
};

// Makes both calls at once. On rank r, caller r has a head start and the context's stream, so the
// ranks' orders nearly always differ. Returns the errors.
std::vector<Error> CallInOppositeOrders(std::span<Caller, 2> callers, int rank,
                                        const Stream& second_stream) {
  Caller& first = callers[rank];
  Caller& second = callers[1 - rank];
  first.Start(ContextStream(second_stream.place()));
  second.Start(second_stream);
  for (Caller& caller : callers) caller.AwaitStop();
  first.Resume();
  std::this_thread::sleep_for(20ms);
  second.Resume();
  const std::optional<Error> results[] = {callers[0].Finish(), callers[1].Finish()};
  std::vector<Error> errors;
  for (int i = 0; i < 2; ++i) {
    if (results[i]) {
      errors.push_back(*results[i]);
      callers[i].Repeat();
    }
    EXPECT_EQ(callers[i].Values(), std::vector(4, 2));
  }
  return errors;
}

TEST(StreamOrder, OppositeOrdersOnOneStreamAreRefusedAndTheGroupsStayUsable) {
  OnDevices(2, [](const ProcessGroup& world, Place place) {
    Caller callers[] = {Caller(world, place), Caller(world, place)};
    std::vector<Error> errors;
    for (int attempt = 0; attempt < 100 && errors.empty(); ++attempt) {
      errors = CallInOppositeOrders(callers, world.rank(), ContextStream(place));
    }
    ASSERT_FALSE(errors.empty());
    // The world is the first group, and each hooked one follows its carrier.
    EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet,
                       {"group 3 (ranks 0, 1)", "group 5 (ranks 0, 1)", "its own stream"},
                       [&] { throw Error(errors[0]); }));
  });
}

TEST(StreamOrder, OppositeOrdersAreFineIfOneRankHasTwoStreams) {
  OnDevices(2, [](const ProcessGroup& world, Place place) {
    Caller callers[] = {Caller(world, place), Caller(world, place)};
    const Stream second = world.rank() == 0 ? ContextStream(place) : Stream(place);
    EXPECT_TRUE(CallInOppositeOrders(callers, world.rank(), second).empty());
  });
}

TEST(StreamOrder, ThreadsThatRaceGetRightSumsOrThatError) {
  OnDevices(2, [](const ProcessGroup& world, Place place) {
    const auto sum_often = [&](const ProcessGroup& group) {
      for (int step = 0; step < 30;) {
        const Tensor tensor = Full({4}, step + group.rank(), DType::kFloat32, place);
        try {
          group.AllReduce(tensor);
        } catch (const Error& error) {
          ASSERT_EQ(error.code(), ErrorCode::kPreconditionNotMet) << error.what();
          continue;
        }
        EXPECT_EQ(ToVector<int>(tensor), std::vector(4, 2 * step + 1));
        ++step;
      }
    };
    const ProcessGroup groups[] = {world, world.Subgroup({0, 1})};
    for (const ProcessGroup& group : groups) group.AllReduce(Zeros({1}, DType::kFloat32, place));
    const std::jthread other(sum_often, groups[1]);
    sum_often(groups[0]);
  });
}

}  // namespace
}  // namespace paddle_lite::test
