// The collectives that go through the switch, and the symmetric memory under them.
#include <csignal>

#include "tests/framework/distributed/collective_checker.h"
#include "tests/framework/distributed/cuda_ipc/kernel_names.h"
#include "tests/framework/distributed/cuda_ipc/on_devices.h"
#include "tests/support/simulator_option.h"

namespace paddle_lite::test {
namespace {

constexpr CollectiveAlgorithm kTwoShotMulticast = CollectiveAlgorithm::kMulticast;
constexpr CollectiveAlgorithm kOneShotMulticast = CollectiveAlgorithm::kMulticastOneShot;

// `count` elements of a symmetric buffer, `offset` elements in, with zeros on either side.
Tensor InBuffer(const ProcessGroup& group, const Tensor& buffer, DType dtype, std::int64_t offset,
                std::int64_t count, const Values& values = {}) {
  buffer.Fill(0);
  Tensor tensor = Rendezvous(buffer, group).Buffer(group.rank(), {count}, dtype, offset);
  if (!values.empty()) tensor.CopyFrom(FromVector(values, kCpu));
  return tensor;
}

void ExpectAlone(const Tensor& tensor, const Tensor& buffer, const Values& expected) {
  EXPECT_EQ(ToVector<double>(tensor), expected) << tensor.dtype();
  tensor.Fill(0);
  EXPECT_EQ(ToVector<int>(buffer), std::vector<int>(buffer.numel(), 0));
}

void SumWithMulticast(const ProcessGroup& group, const Tensor& tensor) {
  group.AllReduce(tensor, ReduceOp::kSum, {.algorithm = kTwoShotMulticast});
}

Tensor Shared(const ProcessGroup& group, Place place, std::int64_t count, int value) {
  return Rendezvous(Symmetric(group, place, count, value), group).Buffer(group.rank());
}

class Multicast : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, Multicast, testing::Values(2, 4, 8), testing::PrintToStringParamName());

TEST_P(Multicast, EachCollectiveMatchesTheReference) {
  const SimulatorOption devices("--devices=8");
  OnDevices(GetParam(), [](const ProcessGroup& group, Place place) {
    const int size = group.size();
    const Tensor buffer = SymmetricEmpty({8192}, DType::kInt32, place, group);
    try {
      MulticastPointer(buffer, group);
    } catch (const Error& error) {
      if (cuda_sim::IsLoaded()) throw;
      GTEST_SKIP() << error.what();
    }
    // Vectors and a rest, words alone, and less than a slice for each rank.
    for (const auto& [offset, count] : {std::pair(8, 2054), {2, 302}, {0, 2}}) {
      for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
        const Values mine = InputOf(group.rank(), count, dtype);
        const Values total = Reduced(size, count, dtype, ReduceOp::kSum);
        for (const CollectiveAlgorithm algorithm : {kTwoShotMulticast, kOneShotMulticast}) {
          const Tensor tensor = InBuffer(group, buffer, dtype, offset, count, mine);
          group.AllReduce(tensor, ReduceOp::kSum, {.algorithm = algorithm});
          ExpectAlone(tensor, buffer, total);
        }
        const Tensor tensor = InBuffer(group, buffer, dtype, offset, count, mine);
        group.Reduce(tensor, size - 1, ReduceOp::kSum, {.algorithm = kTwoShotMulticast});
        ExpectAlone(tensor, buffer, group.rank() == size - 1 ? total : mine);
      }
    }
    for (const bool in_place : {false, true}) {
      constexpr std::int64_t kPart = 26;
      Values all;
      for (int rank = 0; rank < size; ++rank) {
        for (const double value : InputOf(rank, kPart, DType::kInt16)) all.push_back(value);
      }
      const Tensor output = InBuffer(group, buffer, DType::kInt16, 8, kPart * size);
      const Tensor input = in_place ? output.Slice(group.rank() * kPart, (group.rank() + 1) * kPart)
                                    : Empty({kPart}, DType::kInt16, place);
      input.CopyFrom(FromVector(InputOf(group.rank(), kPart, DType::kInt16), kCpu));
      group.AllGather(output, input, {.algorithm = kTwoShotMulticast});
      ExpectAlone(output, buffer, all);
    }
    // Adding in bfloat16 would lose every one of the ones.
    const Tensor half =
        InBuffer(group, buffer, DType::kBFloat16, 0, 2, Values(2, group.rank() == 0 ? 256 : 1));
    SumWithMulticast(group, half);
    EXPECT_EQ(ToVector<float>(half), std::vector<float>(2, BFloat16(255 + size)));
  });
}

// Whether rank 0 gets the right sum. The other host does not wait until then, so on the simulator
// only the kernels' fences can carry the data.
bool FencesCarryASum(const ProcessGroup& group, Place place) {
  const Tensor tensor = Shared(group, place, 64, 0);
  MulticastPointer(tensor, group);
  group.AllReduce(tensor);  // The group's own set-up has waits.
  ContextStream(place).Wait();
  group.Barrier();
  bool right = true;
  try {
    tensor.Fill(group.rank() + 1);
    SumWithMulticast(group, tensor);
    if (group.rank() == 0) right = ToVector<float>(tensor) == std::vector<float>(64, 3);
    group.Barrier();
  } catch (const Error&) {
    right = false;
  }
  return right;
}

class MulticastFences : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, MulticastFences,
                         testing::Values("none", "release", "acquire", "first_alias", "last_alias"),
                         [](const auto& run) { return run.param; });

TEST_P(MulticastFences, TheSumIsRightOnlyIfNoneIsRemoved) {
  SKIP_WITHOUT_SIMULATOR();
  const bool removes = GetParam() != "none";
  const SimulatorOption option(removes ? "--remove_fence=" + GetParam() : "");
  OnDevices(2, [&](const ProcessGroup& group, Place place) {
    const bool right = FencesCarryASum(group, place);
    if (group.rank() == 0) {
      EXPECT_EQ(right, !removes);
    }
  });
}

TEST(MulticastRules, TheManualsExample) {
  SKIP_WITHOUT_SIMULATOR();
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    namespace pl = paddle_lite;
    const std::int64_t count = 6;
#include "manual/multicast_0.inc"
    EXPECT_EQ(ToVector<int>(gradient), std::vector<int>(count, 2));
  });
}

TEST(MulticastRules, AutoNeverUsesIt) {
  SKIP_WITHOUT_SIMULATOR();
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const auto launches = [] {
      const std::vector<cuda_sim::KernelUse> kernels = cuda_sim::Kernels();
      return std::ranges::find_if(
                 kernels, [](const auto& kernel) { return IsNamed(kernel, kMulticastKernel); })
          ->launches;
    };
    const Tensor tensor = Shared(group, place, 64, 1);
    auto* const all = static_cast<float*>(MulticastPointer(tensor, group));
    EXPECT_EQ(MulticastPointer(tensor.Slice(5, 9), group), all + 5);
    group.AllReduce(tensor);
    EXPECT_EQ(launches(), 0);
    SumWithMulticast(group, tensor);
    EXPECT_EQ(launches(), 1);
    EXPECT_EQ(ToVector<float>(tensor), std::vector<float>(64, 4));
  });
}

TEST(MulticastRules, WhatItCannotDoIsRefusedOnEveryRank) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Tensor tensor = Shared(group, place, 8, 1);
    const SymmetricMemory peers = Rendezvous(tensor, group);
    const auto refused = [&](std::string_view text, const Tensor& given) {
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {text},
                         [&] { SumWithMulticast(group, group.rank() == 1 ? given : tensor); }));
    };
    refused("SymmetricEmpty", Zeros({8}, DType::kFloat32, place));
    refused("not int32", peers.Buffer(group.rank(), {8}, DType::kInt32));
    refused("whole words", peers.Buffer(group.rank(), {3}, DType::kFloat16));
    refused("whole words", peers.Buffer(group.rank(), {2}, DType::kFloat16, 1));
    refused("contiguous", tensor.Reshape({4, 2}).Slice(0, 1, 1));
    const CollectiveOptions options = {.algorithm = kTwoShotMulticast};
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"only the sum"},
                       [&] { group.AllReduce(tensor, ReduceOp::kMax, options); }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"Broadcast has no multicast"},
                       [&] { group.Broadcast(tensor, 0, options); }));
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"not on cpu"},
                       [&] { SumWithMulticast(group, Shared(group, kCpu, 8, 1)); }));
    const ProcessGroup alone = group.Subgroup({group.rank()});
    EXPECT_TRUE(
        Throws(ErrorCode::kUnavailable, {"two ranks"}, [&] { MulticastPointer(tensor, alone); }));
    group.AllReduce(tensor);
    EXPECT_EQ(ToVector<float>(tensor), std::vector<float>(8, 2));
  });
}

void ExpectNoMulticast(const ProcessGroup& group, const Tensor& ones, std::string_view why) {
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {why}, [&] { SumWithMulticast(group, ones); }));
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {why}, [&] { MulticastPointer(ones, group); }));
  group.AllReduce(ones);
  EXPECT_EQ(ToVector<int>(ones), std::vector<int>(ones.numel(), group.size()));
}

TEST(MulticastRules, DevicesMayLackIt) {
  SKIP_WITHOUT_SIMULATOR();
  const SimulatorOption option("--no_multicast");
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    ExpectNoMulticast(group, Shared(group, place, 8, 1), "does not support it");
  });
}

TEST(MulticastRules, RanksMayShareADevice) {
  SKIP_WITHOUT_SIMULATOR();
  OnDevices(3, [](const ProcessGroup& group, Place place) {
    ExpectNoMulticast(group, Shared(group, place, 8, 1), "a device of its own");
  });
}

TEST(MulticastRules, OneRanksBufferMayBeOnLegacyIpc) {
  SKIP_WITHOUT_SIMULATOR();
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    if (group.rank() == 1) SetFlag("gpu_memory_backend", "malloc");
    ExpectNoMulticast(group, Shared(group, place, 8, 1), "legacy IPC");
  });
}

TEST(MulticastRules, AFailedSetUpStrandsNoRankAndCanBeRepeated) {
  SKIP_WITHOUT_SIMULATOR();
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    constexpr int kUnknownError = 999;
    const auto fail_on = [&](int rank, const char* call) {
      if (group.rank() == rank) cuda_sim::FailNth(call, 1, kUnknownError);
    };
    const Tensor tensor = Symmetric(group, place, 8, 1);
    for (const char* call :
         {"cuMemExportToShareableHandle", "cuMemImportFromShareableHandle", "cuMemSetAccess"}) {
      fail_on(1, call);
      EXPECT_TRUE(Throws(ErrorCode::kExternal, {call}, [&] { Rendezvous(tensor, group); }));
    }
    Rendezvous(tensor, group);
    for (const auto& [rank, call] : {std::pair(0, "cuMulticastCreate"),
                                     {0, "cuMemExportToShareableHandle"},
                                     {1, "cuMemImportFromShareableHandle"},
                                     {1, "cuMulticastAddDevice"},
                                     {0, "cuMulticastBindMem"},
                                     {1, "cuMemMap"},
                                     {0, "cuMemSetAccess"}}) {
      fail_on(rank, call);
      const bool adds = std::string_view(call) == "cuMulticastAddDevice";
      const char* const name = call;
      EXPECT_TRUE(Throws(adds ? ErrorCode::kUnavailable : ErrorCode::kExternal, {name},
                         [&] { SumWithMulticast(group, tensor); }));
    }
    SumWithMulticast(group, tensor);
    EXPECT_EQ(ToVector<float>(tensor), std::vector<float>(8, 2));
  });
}

TEST(MulticastRules, ADeadRankFailsTheResultAndNotTheDevice) {
  SKIP_WITHOUT_SIMULATOR();
  const auto body = [](const ProcessGroup& group, Place place) {
    const Tensor tensor = Shared(group, place, 8, 1);
    MulticastPointer(tensor, group);
    group.AllReduce(Zeros({1}, DType::kFloat32, place));
    ContextStream(place).Wait();
    if (group.rank() == 1) cuda_sim::Stall(ContextStream(place).native_handle());
    SumWithMulticast(group, tensor);
    if (group.rank() == 1) raise(SIGKILL);
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"rank 1"}, [&] { ToVector<float>(tensor); }));
    EXPECT_EQ(Full({1}, 5, DType::kInt32, place).item<int>(), 5);
  };
  OnDevices(2, body, /*killed=*/1);
}

TEST(MulticastRules, DroppingTheTensorGivesEverythingBack) {
  SKIP_WITHOUT_SIMULATOR();
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const auto held_after_a_sum = [&] {
      SumWithMulticast(group, Shared(group, place, 8, 1));
      for (int round = 0; round < 2; ++round) {
        group.Barrier();
        memory::Release(place);
      }
      return cuda_sim::DeviceBytes(place.device());
    };
    const std::size_t first = held_after_a_sum();
    EXPECT_EQ(held_after_a_sum(), first);
  });
}

}  // namespace
}  // namespace paddle_lite::test
