// A collective only reads a tensor that it declares as read, so other streams may read it too.
#include <chrono>

#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

using Ints = std::vector<int>;

// The simulator fails a process in which a write is unordered with a read.
TEST(DeviceInputs, AnotherStreamReadsThemDuringTheCollective) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks(Exactly(2), [](const ProcessGroup& group) {
    const Place place = PlaceOfRank(PlaceKind::kCUDA, group);
    const CollectiveOptions on_side = {.stream = Stream(place)};
    const Tensor symmetric = SymmetricEmpty({2}, DType::kInt32, place, group);
    Rendezvous(symmetric, group);
    const Ints mine = {group.rank(), 10};
    for (const Tensor& input : {Empty({2}, DType::kInt32, place), symmetric}) {
      const auto run = [&](const Ints& expected, const std::function<void()>& collective) {
        input.CopyFrom(FromVector(mine, kCpu));
        collective();
        EXPECT_EQ(ToVector<int>(input), expected);
        on_side.stream->Wait();
      };
      const Tensor all = Empty({4}, DType::kInt32, place);
      run({0, 10}, [&] { group.Broadcast(input, 0, on_side); });
      run(group.rank() == 0 ? Ints{1, 20} : mine,
          [&] { group.Reduce(input, 0, ReduceOp::kSum, on_side); });
      run(mine, [&] { group.ReduceScatter(all.Slice(0, 1), input, ReduceOp::kSum, on_side); });
      run(mine, [&] { group.AllGather(all, input, on_side); });
      EXPECT_EQ(ToVector<int>(all), Ints({0, 10, 1, 10}));
    }
  });
}

}  // namespace
}  // namespace paddle_lite::test
