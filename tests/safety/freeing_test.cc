// Dropping something never needs operator new.
#include <optional>

#include "tests/safety/system_faults.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// Runs `drop` with every operator new failing, and says whether it called none.
bool AllocatesNothing(const std::function<void()>& drop) {
  FailNthSystemCall("new", 1, /*lasting=*/true);
  {
    const NewMayFail inside;
    drop();
  }
  const bool allocated = SystemFaultFired();
  FailNthSystemCall("", 0, false);
  return !allocated;
}

class Freeing : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(Freeing);

TEST_P(Freeing, TensorsThatStreamsStillUse) {
  SKIP_WITHOUT_SIMULATOR();
  constexpr int kStreams = 20;
  std::vector<Stream> streams;
  std::vector<Tensor> tensors = {Empty({1}, DType::kUInt8, GetParam())};
  for (int i = 0; i < kStreams; ++i) {
    const Stream& stream = streams.emplace_back(kGpu0);
    tensors.front().data<const void>(stream);
    for (const std::int64_t bytes : {1 << 8, 1 << 18, 1 << 20}) {
      tensors.push_back(Empty({bytes}, DType::kUInt8, GetParam(), stream));
      tensors.back().data<void>(stream);
    }
    // Enough to fill this thread's cache.
    tensors.push_back(Zeros({1 << 18}, DType::kUInt8, GetParam()));
  }
  EXPECT_TRUE(AllocatesNothing([&] { tensors.clear(); }));
  EXPECT_EQ(memory::Used(GetParam()), 0);
}

TEST_P(Freeing, TensorsOfAnOffloader) {
  Offloader states;
  Tensor tensor = Zeros({64}, DType::kUInt8, GetParam());
  states.Add("state", tensor, {.home = is_gpu_place(GetParam()) ? GetParam() : kCpu});
  states.Offload({"state"}, kPinned);
  EXPECT_TRUE(AllocatesNothing([&] { tensor = Tensor(); }));
}

// These do allocate, for a log message or an event, and have to get by without.
TEST_P(Freeing, DirectAndWrappedMemorySurviveWithoutNew) {
  SetFlag("use_system_allocator", "true");
  const Stream lender(Exists(kGpu0) ? kGpu0 : kCpu);
  std::optional<Stream> stream =
      Exists(kGpu0) ? Stream::Borrow(kGpu0, lender.native_handle()) : lender;
  Tensor direct = Empty({64}, DType::kUInt8, GetParam());
  bool deleted = false;
  Tensor wrapped = Wrap(direct.data<void>(), {64}, DType::kUInt8, GetParam(),
                        {.deleter = [&](void*) { deleted = true; }});
  wrapped.data<void>(*stream);
  AllocatesNothing([&] {
    wrapped = Tensor();
    direct = Tensor();
    stream.reset();
  });
  EXPECT_TRUE(deleted);
  EXPECT_EQ(memory::Used(GetParam()), 0);
}

}  // namespace
}  // namespace paddle_lite::test
