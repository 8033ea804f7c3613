#include "paddle_lite/dlpack.h"

#include <array>
#include <thread>

#include "tests/support/support.h"

// As an application's dlpack.h defines them. The Python tests check the same against PyTorch and
// NumPy.
struct DLTensor {
  void* data = nullptr;
  std::int32_t device_type = 1;
  std::int32_t device_id = 0;
  std::int32_t ndim = 0;
  std::uint8_t code = 0;
  std::uint8_t bits = 32;
  std::uint16_t lanes = 1;
  std::int64_t* shape = nullptr;
  std::int64_t* strides = nullptr;
  std::uint64_t byte_offset = 0;
};

struct DLManagedTensor {
  DLTensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensor*);
};

struct DLManagedTensorVersioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

namespace paddle_lite::test {
namespace {

using Ints = std::vector<int>;
using enum ErrorCode;

// A 2 x 3 matrix of int32 from 2 to 7.
struct Producer {
  std::array<int, 8> values = {0, 1, 2, 3, 4, 5, 6, 7};
  std::array<std::int64_t, 2> shape = {2, 3};
  int deleted = 0;
  DLManagedTensorVersioned managed = {
      1,
      0,
      this,
      [](DLManagedTensorVersioned* self) { ++static_cast<Producer*>(self->manager_ctx)->deleted; },
      0,
      {.data = values.data(), .ndim = 2, .shape = shape.data(), .byte_offset = 2 * sizeof(int)}};
};

TEST(DLPack, ImportsAByteOffsetAndNullStrides) {
  Producer producer;
  Tensor row = FromDLPack(&producer.managed).Slice(1, 2);
  EXPECT_EQ(row.data<int>(), &producer.values[5]);
  EXPECT_EQ(ToVector<int>(row), Ints({5, 6, 7}));
  EXPECT_EQ(producer.deleted, 0);
  row = Tensor();
  EXPECT_EQ(producer.deleted, 1);
}

TEST(DLPack, ImportsNegativeStridesWithNoDeleter) {
  Producer producer;
  std::array<std::int64_t, 2> strides = {-2, 2};
  DLManagedTensor legacy = {producer.managed.dl_tensor, nullptr, nullptr};
  legacy.dl_tensor.strides = strides.data();
  EXPECT_EQ(ToVector<int>(FromDLPack(&legacy)), Ints({2, 4, 6, 0, 2, 4}));
}

TEST(DLPack, ImportsNullDataWithNoElements) {
  Producer producer;
  producer.managed.dl_tensor.data = nullptr;
  producer.shape[0] = 0;
  EXPECT_EQ(FromDLPack(&producer.managed).Clone().dims(), Shape({0, 3}));
  EXPECT_EQ(producer.deleted, 1);
}

TEST(DLPack, ARefusedTensorIsStillTheCallers) {
  const auto refuses = [](ErrorCode code, std::string_view words, void (*spoil)(Producer&)) {
    Producer producer;
    spoil(producer);
    EXPECT_TRUE(Throws(code, {words}, [&] { FromDLPack(&producer.managed); }));
    EXPECT_EQ(producer.deleted, 0) << words;
  };
  refuses(kUnimplemented, "DLPack 2.0", [](Producer& p) { p.managed.major = 2; });
  refuses(kUnimplemented, "complex", [](Producer& p) { p.managed.dl_tensor.code = 5; });
  refuses(kUnimplemented, "4 lanes", [](Producer& p) { p.managed.dl_tensor.lanes = 4; });
  refuses(kUnimplemented, "type 10", [](Producer& p) { p.managed.dl_tensor.device_type = 10; });
  refuses(kInvalidArgument, "10 dimensions", [](Producer& p) { p.managed.dl_tensor.ndim = 10; });
  refuses(kInvalidArgument, "no shape", [](Producer& p) { p.managed.dl_tensor.shape = nullptr; });
  refuses(kInvalidArgument, "null", [](Producer& p) { p.managed.dl_tensor.data = nullptr; });
  refuses(kUnimplemented, "float6_e2m3fn", [](Producer& p) { p.managed.dl_tensor.code = 15; });
  refuses(kInvalidArgument, "negative", [](Producer& p) { p.shape[1] = -3; });
  EXPECT_TRUE(Throws(kInvalidArgument, {"null"},
                     [] { FromDLPack(static_cast<DLManagedTensor*>(nullptr)); }));
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"no memory"}, [] { ToDLPack(Tensor()); }));
}

TEST(DLPack, EveryDTypeSurvivesARoundTrip) {
  for (const DType dtype : kAllDTypes) {
    DLManagedTensorVersioned* exported = ToDLPack(Zeros({3}, dtype, kCpu));
    const DLTensor view = exported->dl_tensor;
    EXPECT_EQ(view.lanes, dtype == DType::kFloat4E2M1x2 ? 2 : 1);
    EXPECT_EQ(view.bits * view.lanes, 8 * SizeOf(dtype));
    EXPECT_EQ(FromDLPack(exported).dtype(), dtype);
  }
}

TEST(DLPack, ReadOnlySurvivesARoundTrip) {
  Producer producer;
  producer.managed.flags = 1;
  const Tensor tensor = FromDLPack(ToDLPack(FromDLPack(&producer.managed)));
  EXPECT_EQ(tensor.data<const int>(), &producer.values[2]);
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"read-only"}, [&] { tensor.Slice(0, 1).Fill(9); }));
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"read-only"}, [&] { ToLegacyDLPack(tensor); }));
  EXPECT_EQ(producer.values[2], 2);
}

TEST(DLPack, AnExportKeepsAnOffloadersTensorInPlace) {
  const Tensor tensor = FromVector(Ints{1, 2}, kCpu);
  Offloader offloader;
  offloader.Add("state", tensor);
  DLManagedTensor* exported = ToLegacyDLPack(tensor);
  EXPECT_TRUE(
      Throws(kPreconditionNotMet, {"export"}, [&] { offloader.Offload({"state"}, kPinned); }));
  exported->deleter(exported);
  offloader.Offload({"state"}, kPinned);
  EXPECT_EQ(tensor.place(), kPinned);
}

using DLPackPlaces = OnEachPlace;
INSTANTIATE_ON_EACH_PLACE(DLPackPlaces);

TEST_P(DLPackPlaces, AViewMakesTheRoundTripWithoutACopy) {
  const Place place = GetParam();
  Tensor view = FromVector(Ints{0, 1, 2, 3, 4, 5}, place).Reshape({2, 3}).Slice(1, 3, 1);
  const void* first = view.data<void>();
  DLManagedTensorVersioned* exported = ToDLPack(view.Transpose(0, 1));
  view = Tensor();
  EXPECT_GT(memory::Used(place), 0);
  EXPECT_EQ(exported->dl_tensor.device_type, place == kCpu ? 1 : place == kPinned ? 3 : 2);
  EXPECT_EQ(exported->dl_tensor.strides[1], 3);

  Tensor back = FromDLPack(exported);
  EXPECT_EQ(back.place(), place);
  EXPECT_EQ(back.data<void>(), first);
  EXPECT_EQ(ToVector<int>(back), Ints({1, 4, 2, 5}));
  std::thread([&] { back = Tensor(); }).join();
  EXPECT_EQ(memory::Used(place), 0);
}

TEST(DLPack, StreamsAreOrderedBothWaysWithoutAHostWait) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream theirs(kGpu0);
  const Stream third(kGpu0);
  const Tensor tensor = Empty({4}, DType::kInt32, kGpu0);
  const Stalled stalled(ContextStream(kGpu0));
  tensor.Fill(7);
  const Tensor back = FromDLPack(ToDLPack(tensor, {.stream = theirs}), {.stream = theirs});
  const Tensor copy = back.Clone(third);
  EXPECT_TRUE(stalled.Blocks([&] { EXPECT_EQ(ToVector<int>(copy), Ints(4, 7)); }));
}

TEST(DLPack, AnExportWithNoStreamWaits) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor tensor = Empty({4}, DType::kInt32, kGpu0);
  const Stalled stalled(ContextStream(kGpu0));
  tensor.Fill(7);
  EXPECT_TRUE(stalled.Blocks([&] { FromDLPack(ToDLPack(tensor)); }));
}

TEST(DLPack, TheConsumersLastWorkPrecedesWhatFollowsItsDeleter) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream theirs(kGpu0);
  const Tensor tensor = Empty({4}, DType::kInt32, kGpu0);
  DLManagedTensor* exported = ToLegacyDLPack(tensor, {.stream = theirs});
  tensor.Fill(1);
  ContextStream(kGpu0).Wait();
  const Tensor raw = Wrap(exported->dl_tensor.data, {4}, DType::kInt32, kGpu0);
  const Stalled stalled(theirs);
  raw.Fill(2, theirs);
  exported->deleter(exported);
  EXPECT_TRUE(stalled.Blocks([&] { EXPECT_EQ(ToVector<int>(tensor), Ints(4, 2)); }));
}

}  // namespace
}  // namespace paddle_lite::test
