#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Ints = std::vector<int>;
constexpr ErrorCode kState = ErrorCode::kPreconditionNotMet;

class Tensors : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(Tensors);

TEST_P(Tensors, AreMadeOnTheirPlaceAlone) {
  const Tensor tensor = Empty({4, 1024, 1024}, DType::kBFloat16, GetParam());
  EXPECT_EQ(tensor.place(), GetParam());
  EXPECT_EQ(tensor.strides(), Shape({1024 * 1024, 1024, 1}));
  EXPECT_EQ(tensor.nbytes(), 8 * kMiB);
  EXPECT_EQ(memory::Used(GetParam()), 8 * kMiB);
  EXPECT_TRUE(is_cpu_place(GetParam()) || memory::GetStats(kCpu).peak_reserved == 0);
}

TEST_P(Tensors, MutableDataReallocatesOnlyWhenItMust) {
  const Place place = GetParam();
  Tensor tensor;
  const void* first = tensor.mutable_data<float>({1, 2, 3}, place);
  const Tensor keeps_first = tensor;
  const void* second = tensor.mutable_data<float>({3, 4}, place);
  EXPECT_NE(second, first);
  EXPECT_EQ(keeps_first.data<float>(), first);
  EXPECT_EQ(tensor.mutable_data<float>({2, 2, 3}, place), second);
  EXPECT_EQ(tensor.mutable_data<float>({2, 2}, place), second);
  EXPECT_EQ(tensor.mutable_data<std::uint8_t>({48}, place), second);
  EXPECT_EQ(tensor.dtype(), DType::kUInt8);
  const Place other = is_cpu_place(place) ? kPinned : kCpu;
  EXPECT_NE(tensor.mutable_data<std::uint8_t>(other), second);
  EXPECT_EQ(tensor.place(), other);
}

TEST_P(Tensors, ResizeChangesOnlyTheDims) {
  Tensor tensor = FromVector(Ints{1, 2, 3, 4}, GetParam());
  const int* data = tensor.data<int>();
  EXPECT_EQ(tensor.Resize({1, 2}).data<int>(), data);
  EXPECT_EQ(ToVector<int>(tensor), Ints({1, 2}));
  tensor.Resize({5, 2});
  EXPECT_TRUE(
      Throws(kState, {"[5, 2]", "40 B", "16 B", "mutable_data"}, [&] { tensor.data<int>(); }));
  EXPECT_TRUE(Throws(kState, {"mutable_data"}, [&] { ToVector<int>(tensor); }));
  EXPECT_TRUE(Throws(kState, {"mutable_data"}, [&] { tensor.Slice(4, 5); }));
  EXPECT_TRUE(Throws(kState, {"not contiguous"}, [&] { tensor.Transpose(0, 1).Resize({2}); }));
}

TEST_P(Tensors, ARefusedMutableDataChangesNothing) {
  Tensor tensor = FromVector(Ints{1, 2}, GetParam());
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {},
                     [&] { tensor.mutable_data<float>({1LL << 50}, GetParam()); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"negative"},
                     [&] { tensor.mutable_data<float>({-1}, GetParam()); }));
  EXPECT_EQ(ToVector<int>(tensor), Ints({1, 2}));
}

TEST_P(Tensors, CopiesAndSharersAlias) {
  const Tensor tensor = FromVector(Ints{1, 2}, GetParam());
  Tensor sharer;
  EXPECT_EQ(sharer.ShareDataWith(tensor).data<int>(), tensor.data<int>());
  EXPECT_EQ(tensor.To(GetParam()).data<int>(), tensor.data<int>());
  sharer.Slice(1, 2).CopyFrom(FromVector(Ints{9}, kCpu));
  EXPECT_EQ(ToVector<int>(tensor), Ints({1, 9}));
}

TEST_P(Tensors, ScalarsEmptiesAndBoolsTravel) {
  const Stream stream(GetParam());
  const Tensor scalar = FromVector(Ints{7}, kPinned).Reshape({}).ToAsync(GetParam(), stream);
  EXPECT_EQ(scalar.rank(), 0);
  EXPECT_EQ(ToVector<int>(scalar), Ints{7});
  const Tensor empty = Empty({2, 0}, DType::kInt32, kPinned).ToAsync(GetParam(), stream);
  EXPECT_EQ(empty.To(kCpu).dims(), Shape({2, 0}));
  const std::vector<bool> flags = {true, false, true};
  EXPECT_EQ(ToVector<bool>(FromVector(flags, GetParam())), flags);
}

TEST_P(Tensors, WrapCallsTheDeleterOnceAfterTheLastView) {
  const Tensor owner = FromVector(Ints{1, 2, 3, 4}, GetParam());
  int* data = owner.data<int>();
  std::vector<void*> deleted;
  const auto deleter = [&](void* pointer) { deleted.push_back(pointer); };
  Tensor view = Wrap(data, {2, 2}, DType::kInt32, GetParam(), {.deleter = deleter}).Slice(1, 2);
  EXPECT_EQ(ToVector<int>(view), Ints({3, 4}));
  EXPECT_TRUE(deleted.empty());
  view = Tensor();
  EXPECT_EQ(deleted, std::vector<void*>{data});
}

TEST(Tensor, WrapRefusesBadMemoryAndLeavesItToTheCaller) {
  std::vector<int> data(4);
  const auto wrap = [](void* pointer, Place place, const Shape& strides) {
    return [=] {
      Wrap(pointer, {2}, DType::kInt32, place,
           {.strides = strides, .deleter = [](void*) { ADD_FAILURE(); }});
    };
  };
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"null"}, wrap(nullptr, kCpu, {1})));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"[1, 1]"}, wrap(data.data(), kCpu, {1, 1})));
  EXPECT_TRUE(
      Throws(ErrorCode::kOutOfRange, {"address space"}, wrap(data.data(), kCpu, {INT64_MIN})));
  SKIP_WITHOUT(kGpu0);
  EXPECT_TRUE(
      Throws(ErrorCode::kInvalidArgument, {"as cuda:0", "on cpu"}, wrap(data.data(), kGpu0, {1})));
  const Tensor bytes = Empty({9}, DType::kUInt8, kGpu0);
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"aligned"},
                     wrap(bytes.data<std::uint8_t>() + 1, kGpu0, {1})));
}

TEST(Tensor, MisuseIsNamed) {
  const Tensor none;
  const Tensor ints = FromVector(Ints{1, 2}, kCpu);
  EXPECT_FALSE(none.IsInitialized());
  EXPECT_TRUE(Throws(kState, {"no memory"}, [&] { none.data<float>(); }));
  EXPECT_TRUE(Throws(kState, {"no place"}, [&] { none.To(kCpu); }));
  EXPECT_TRUE(Throws(kState, {"no memory"}, [&] { Tensor().ShareDataWith(none); }));
  EXPECT_TRUE(
      Throws(ErrorCode::kInvalidArgument, {"int32, not float32"}, [&] { ints.data<float>(); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"[2]", "[1]"},
                     [&] { ints.Slice(0, 1).CopyFrom(ints); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"at most 9"},
                     [] { Shape(std::vector<std::int64_t>(10, 1)); }));
}

TEST(Tensor, HostViewIsThePinnedMemoryItself) {
  const Tensor pinned = PinEmptyLike(Empty({2, 3}, DType::kInt32, kCpu).Transpose(0, 1));
  EXPECT_EQ(pinned.dims(), Shape({3, 2}));
  EXPECT_EQ(pinned.place(), kPinned);
  EXPECT_EQ(pinned.HostView().Slice(1, 2).place(), kCpu);
  EXPECT_EQ(pinned.HostView().data<int>(), pinned.data<int>());
  SKIP_WITHOUT(kGpu0);
  EXPECT_TRUE(
      Throws(ErrorCode::kInvalidArgument, {"cuda:0", "To("}, [&] { pinned.To(kGpu0).HostView(); }));
}

}  // namespace
}  // namespace paddle_lite::test
