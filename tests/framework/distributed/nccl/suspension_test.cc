#include "tests/framework/distributed/suspension.h"

#include <optional>

#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

TEST(Nccl, ASuspendedJobGoesOn) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    const Place place = PlaceOfRank(kGpu0.kind(), world);
    const Tensor tensor = Full({4}, 1, DType::kFloat32, place);
    world.AllReduce(tensor);  // Loading NCCL may take longer than the short timeout.
    const ProcessGroup group =
        world.Subgroup({0, 1}, GroupOptions{kShortTimeout, CollectiveBackend::kNccl});
    group.AllReduce(tensor);
    ContextStream(place).Wait();
    std::optional<Stalled> stalled;
    if (group.rank() == 1) stalled.emplace(ContextStream(place));
    group.AllReduce(tensor);
    Suspend();
    stalled.reset();
    EXPECT_EQ(ToVector<float>(tensor), std::vector<float>(4, 8));
  });
}

}  // namespace
}  // namespace paddle_lite::test
