// The pointers that an operator's author takes with data and mutable_data, and what guards them.
#include <utility>

#include "framework/tensor/storage/tensor_access.h"
#include "platform/streams/stream_access.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
constexpr std::int64_t kCount = 1 << 18;

// Stands for an operator's kernel.
void QueueFill(const Stream& stream, void* data, int byte) {
  cuda::QueueMemset(TimelineOf(stream)->stream(), data, byte, kCount);
}

class DevicePointer : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_SIMULATOR(); }
};

TEST_F(DevicePointer, ADroppedOutputIsNotReusedUnderItsKernel) {
  const Stream other(kGpu0);
  const Stalled stalled(ContextStream(kGpu0));
  Tensor out;
  void* const written = out.mutable_data<std::uint8_t>({kCount}, kGpu0);
  QueueFill(ContextStream(kGpu0), written, 1);
  out = Tensor();
  const Tensor next = Empty({kCount}, DType::kUInt8, kGpu0, other);
  EXPECT_NE(next.data<void>(other), written);
}

TEST_F(DevicePointer, ACopyOnAnotherStreamFollowsTheKernel) {
  const Stream other(kGpu0);
  for (const bool by_mutable_data : {true, false}) {
    Tensor out = Zeros({kCount}, DType::kUInt8, kGpu0);
    std::uint8_t* const data =
        by_mutable_data ? out.mutable_data<std::uint8_t>(kGpu0) : out.data<std::uint8_t>();
    const Stalled stalled(ContextStream(kGpu0));
    QueueFill(ContextStream(kGpu0), data, 7);
    const Tensor copy = out.ToAsync(kPinned, other);
    EXPECT_TRUE(stalled.Blocks([&] { other.Wait(); }));
    EXPECT_TRUE(ToVector<std::uint8_t>(copy) == Bytes(kCount, 7));
  }
}

TEST_F(DevicePointer, AnOperatorInPlaceMayAskForItsInputLast) {
  const Stream other(kGpu0);
  const Tensor in = Zeros({kCount}, DType::kUInt8, kGpu0);
  Tensor out = in;
  void* const data = out.mutable_data<std::uint8_t>(kGpu0);
  in.data<const std::uint8_t>();
  const Stalled stalled(ContextStream(kGpu0));
  QueueFill(ContextStream(kGpu0), data, 7);
  const Tensor copy = out.ToAsync(kPinned, other);
  EXPECT_TRUE(stalled.Blocks([&] { other.Wait(); }));
  EXPECT_TRUE(ToVector<std::uint8_t>(copy) == Bytes(kCount, 7));
}

TEST_F(DevicePointer, AWriteOnAnotherStreamFollowsAKernelThatReads) {
  const Stream other(kGpu0);
  const Tensor in = Zeros({kCount}, DType::kUInt8, kGpu0);
  const Tensor out = PinEmpty({kCount}, DType::kUInt8);
  const Stream& context = ContextStream(kGpu0);
  const void* const data = in.data<const void>();
  const Stalled stalled(context);
  memory::CopyAsync(kPinned, out.data<void>(context), kGpu0, data, kCount, context);
  in.Fill(9, other);
  EXPECT_TRUE(stalled.Blocks([&] { other.Wait(); }));
  EXPECT_TRUE(ToVector<std::uint8_t>(out) == Bytes(kCount, 0));
}

TEST_F(DevicePointer, MutableDataWithAStreamDoesNotWait) {
  const Stream stream(kGpu0);
  const Stalled stalled(stream);
  Tensor out;
  EXPECT_FALSE(stalled.Blocks([&] {
    QueueFill(stream, out.mutable_data<std::uint8_t>({kCount}, kGpu0, stream), 1);
    QueueFill(stream, out.mutable_data<std::uint8_t>({kCount}, kGpu0, stream), 2);
    out = Tensor();
    QueueFill(stream, out.mutable_data<std::uint8_t>({kCount}, kGpu0, stream), 3);
  }));
  EXPECT_TRUE(ToVector<std::uint8_t>(out) == Bytes(kCount, 3));
}

class Pointers : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(Pointers);

TEST_P(Pointers, MutableDataRefusesAViewThatIsNotAligned) {
  const Tensor parent = Zeros({64}, DType::kUInt8, GetParam());
  Tensor slice = parent.Slice(18, 34);
  for (const std::int64_t count : {4, 400}) {
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"offset 18", "aligned to 4"},
                       [&] { slice.mutable_data<float>({count}, GetParam()); }));
  }
  EXPECT_EQ(slice.dtype(), DType::kUInt8);
  EXPECT_EQ(slice.data<void>(), parent.data<std::uint8_t>() + 18);
}

TEST_P(Pointers, MutableDataLeavesAReadOnlyTensorAsItWas) {
  Tensor tensor = FromVector({1.F, 2.F, 3.F, 4.F}, GetParam());
  TensorAccess::StorageOf(tensor)->set_read_only(ReadOnly::kByOwner);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"read-only"},
                     [&] { tensor.mutable_data<int>({2}, GetParam()); }));
  EXPECT_EQ(tensor.dtype(), DType::kFloat32);
  EXPECT_EQ(tensor.dims(), Shape({4}));
}

TEST_P(Pointers, CopyToCopiesOnTheSamePlaceToo) {
  const Tensor source = FromVector({1, 2}, GetParam());
  for (const Place place : {GetParam(), kCpu}) {
    for (const Tensor& copy :
         {source.CopyTo(place), source.CopyToAsync(place, Stream(GetParam()))}) {
      EXPECT_EQ(copy.place(), place);
      copy.Slice(0, 1).Fill(9);
      EXPECT_EQ(ToVector<int>(copy), std::vector<int>({9, 2}));
    }
  }
  EXPECT_EQ(ToVector<int>(source), std::vector<int>({1, 2}));
}

TEST(Dims, ANegativeIndexCountsFromTheEnd) {
  Shape dims = {2, 3, 5};
  EXPECT_EQ(std::as_const(dims)[-1], 5);
  dims[-3] = 7;
  EXPECT_EQ(dims, Shape({7, 3, 5}));
  for (const int index : {3, -4, Shape::kMaxRank}) {
    EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"[7, 3, 5]", std::to_string(index)},
                       [&] { return dims[index]; }));
  }
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"[]"}, [] { return Shape()[-1]; }));
}

}  // namespace
}  // namespace paddle_lite::test
