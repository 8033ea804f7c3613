// Every collective against a plain reference, on any place and backend.
#include <cmath>
#include <complex>
#include <cstring>

#include "tests/framework/distributed/collective_checker.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using enum CollectiveAlgorithm;

// Which part of a tensor of `dims`, split along `dim`, each element is in.
int PartOf(std::int64_t index, const Shape& dims, int dim, int parts) {
  for (int inner = dims.size() - 1; inner > dim; --inner) index /= dims[inner];
  return static_cast<int>(index % dims[dim] / (dims[dim] / parts));
}

void CheckAllReduce(const ProcessGroup& group, CollectiveChecker& checker, std::int64_t count,
                    DType dtype, ReduceOp op, CollectiveChecker::Layout layout,
                    CollectiveAlgorithm algorithm) {
  const Values mine = InputOf(group.rank(), count, dtype);
  const Tensor tensor = checker.Make({count}, dtype, layout, &mine);
  group.AllReduce(tensor, op, {.algorithm = algorithm});
  EXPECT_TRUE(checker.Holds(tensor, Reduced(group.size(), count, dtype, op)))
      << "op " << static_cast<int>(op) << ", layout " << layout << ", algorithm "
      << static_cast<int>(algorithm);
}

void CheckRooted(const ProcessGroup& group, CollectiveChecker& checker, std::int64_t count,
                 CollectiveChecker::Layout layout, int root) {
  const Values mine = InputOf(group.rank(), count, kBFloat16);
  Tensor tensor = checker.Make({count}, kBFloat16, layout, &mine);
  group.Reduce(tensor, root);
  EXPECT_TRUE(checker.Holds(tensor, group.rank() == root
                                        ? Reduced(group.size(), count, kBFloat16, ReduceOp::kSum)
                                        : mine));
  tensor = checker.Make({count}, kBFloat16, layout, group.rank() == root ? &mine : nullptr);
  group.Broadcast(tensor, root);
  EXPECT_TRUE(checker.Holds(tensor, InputOf(root, count, kBFloat16)));
}

void CheckScatterAndGather(const ProcessGroup& group, CollectiveChecker& checker, const Shape& part,
                           int dim, CollectiveChecker::Layout layout, ReduceOp op) {
  const CollectiveChecker::Layout output_layout =
      layout == CollectiveChecker::kStrided ? layout : CollectiveChecker::kOrdinary;
  Shape whole = part;
  whole[dim] *= group.size();
  const std::int64_t count = Empty(whole, kUInt8, kCpu).numel();

  const Values mine = InputOf(group.rank(), count, kFloat32);
  Tensor input = checker.Make(whole, kFloat32, layout, &mine);
  Tensor output = checker.Make(part, kFloat32, output_layout, nullptr);
  group.ReduceScatter(output, input, op, {.dim = dim - part.size()});
  const Values totals = Reduced(group.size(), count, kFloat32, op);
  Values share;
  Values gathered;
  std::vector<std::int64_t> taken(group.size());
  for (std::int64_t i = 0; i < count; ++i) {
    const int owner = PartOf(i, whole, dim, group.size());
    if (owner == group.rank()) share.push_back(totals[i]);
    gathered.push_back(ValueOf(owner, taken[owner]++, kInt16));
  }
  EXPECT_TRUE(checker.Holds(output, share)) << "scatter along " << dim << ", layout " << layout;
  EXPECT_TRUE(checker.Holds(input, mine));

  const Values piece = InputOf(group.rank(), count / group.size(), kInt16);
  input = checker.Make(part, kInt16, layout, &piece);
  output = checker.Make(whole, kInt16, output_layout, nullptr);
  group.AllGather(output, input, {.dim = dim});
  EXPECT_TRUE(checker.Holds(output, gathered)) << "gather along " << dim << ", layout " << layout;
  EXPECT_TRUE(checker.Holds(input, piece));
}

INSTANTIATE_TEST_SUITE_P(, Collectives,
                         testing::Combine(testing::Values(PlaceKind::kCPU, PlaceKind::kCUDA),
                                          testing::Values(1, 2, 3, 4, 8)),
                         [](const auto& run) {
                           return (std::get<0>(run.param) == PlaceKind::kCPU ? "cpu_" : "cuda_") +
                                  std::to_string(std::get<1>(run.param));
                         });

TEST_P(Collectives, AllReduceMatchesTheReference) {
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    int round = 0;
    for (const DType dtype : ArithmeticDTypes()) {
      for (const ReduceOp op :
           {ReduceOp::kSum, ReduceOp::kAverage, ReduceOp::kMin, ReduceOp::kMax, ReduceOp::kProduct,
            ReduceOp::kBitwiseAnd, ReduceOp::kBitwiseOr, ReduceOp::kBitwiseXor}) {
        if (IsFloating(dtype) ? op > ReduceOp::kProduct : op == ReduceOp::kAverage) continue;
        ++round;
        CheckAllReduce(group, checker, 301, dtype, op, kLayouts[round % 3],
                       round % 2 == 0 ? kOneShot : kTwoShot);
      }
    }
    for (const CollectiveChecker::Layout layout :
         {CollectiveChecker::kOrdinary, CollectiveChecker::kSymmetric}) {
      for (const CollectiveAlgorithm algorithm : {kAuto, kOneShot, kTwoShot}) {
        for (const std::int64_t count : {0, 1, 2048, 2049})
          CheckAllReduce(group, checker, count, kFloat32, ReduceOp::kSum, layout, algorithm);
        if (algorithm != kAuto)
          CheckAllReduce(group, checker, 70'001, kFloat64, ReduceOp::kSum, layout, algorithm);
      }
    }
  });
}

TEST_P(Collectives, TheOthersMatchTheReference) {
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    for (const CollectiveChecker::Layout layout : kLayouts) {
      for (const std::int64_t count : {0, 37})
        CheckRooted(group, checker, count, layout, group.size() - 1);
      for (const int dim : {0, 1, 2})
        CheckScatterAndGather(group, checker, {3, 2, 5}, dim, layout,
                              dim == 1 ? ReduceOp::kAverage : ReduceOp::kSum);
      CheckScatterAndGather(group, checker, {2, 0}, 1, layout, ReduceOp::kSum);
    }
    CheckRooted(group, checker, 140'001, CollectiveChecker::kOrdinary, 0);
    CheckScatterAndGather(group, checker, {140'001 / group.size()}, 0, CollectiveChecker::kOrdinary,
                          ReduceOp::kMax);

    // In place, as sharded optimizers call them.
    const Tensor whole = Full({group.size(), 2}, group.rank() + 1, kFloat32, checker.place());
    const Tensor mine = whole.Slice(group.rank(), group.rank() + 1);
    group.ReduceScatter(mine, whole);
    group.AllGather(whole, mine);
    EXPECT_EQ(ToVector<int>(whole),
              std::vector<int>(2 * group.size(), group.size() * (group.size() + 1) / 2));
    group.Barrier();
  });
}

TEST_P(Collectives, ComplexTensorsAreSummedAndAveraged) {
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    using Elements = std::vector<std::complex<double>>;
    constexpr std::int64_t kPart = 37;
    const std::int64_t count = kPart * group.size();
    const auto paired = [](const Values& parts) {
      Elements elements;
      for (std::size_t i = 0; i < parts.size(); i += 2)
        elements.emplace_back(parts[i], parts[i + 1]);
      return elements;
    };
    int round = 0;
    for (const DType dtype : {kComplex64, kComplex128}) {
      const DType part = dtype == kComplex64 ? kFloat32 : kFloat64;
      const Elements mine = paired(InputOf(group.rank(), 2 * count, part));
      for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kAverage}) {
        const Elements total = paired(Reduced(group.size(), 2 * count, part, op));
        const Tensor tensor = checker.Make({count}, dtype, kLayouts[++round % 3], nullptr);
        tensor.CopyFrom(FromVector(mine, kCpu));
        const Tensor share = Empty({kPart}, dtype, checker.place());
        group.ReduceScatter(share, tensor, op);
        const auto first = total.begin() + group.rank() * kPart;
        EXPECT_EQ(ToVector<std::complex<double>>(share), Elements(first, first + kPart));
        group.Reduce(tensor, 0, op);
        EXPECT_EQ(ToVector<std::complex<double>>(tensor), group.rank() == 0 ? total : mine);
        tensor.CopyFrom(FromVector(mine, kCpu));
        group.AllReduce(tensor, op);
        EXPECT_EQ(ToVector<std::complex<double>>(tensor), total);
        EXPECT_TRUE(checker.KeptTheNeighbours());
      }
    }
  });
}

TEST_P(Collectives, EveryDTypeIsGatheredAndBroadcast) {
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    constexpr std::int64_t kPart = 5;
    int round = 0;
    for (const DType dtype : AllDTypes()) {
      const std::int64_t count = kPart * group.size();
      Bytes expected = RandomBytes(count * SizeOf(dtype), ++round);
      const Tensor whole = Wrap(expected.data(), {count}, dtype, kCpu);
      const Tensor mine = checker.Make({kPart}, dtype, kLayouts[round % 3], nullptr);
      mine.CopyFrom(whole.Slice(group.rank() * kPart, (group.rank() + 1) * kPart));
      const Tensor gathered = Zeros({count}, dtype, checker.place());
      group.AllGather(gathered, mine);
      Bytes found(expected.size());
      const Tensor host = Wrap(found.data(), {count}, dtype, kCpu);
      host.CopyFrom(gathered);
      EXPECT_EQ(found, expected) << dtype;
      if (group.rank() != 0) gathered.Fill(0);
      group.Broadcast(gathered, 0);
      host.CopyFrom(gathered);
      EXPECT_EQ(found, expected) << dtype;
    }
  });
}

TEST_P(Collectives, RoundingIsWideAndTheSameEverywhere) {
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    const int rank = group.rank();
    for (const CollectiveAlgorithm algorithm : {kOneShot, kTwoShot}) {
      const Tensor touchy = Full({100},
                                 rank == 0   ? 1e8
                                 : rank == 2 ? -1e8
                                             : 1,
                                 kFloat32, checker.place());
      group.AllReduce(touchy, ReduceOp::kSum, {.algorithm = algorithm});
      const Tensor all = Empty({100 * group.size()}, kFloat32, checker.place());
      group.AllGather(all, touchy);
      const std::vector<float> seen = ToVector<float>(all);
      EXPECT_TRUE(std::equal(seen.begin() + 100, seen.end(), seen.begin()));

      // Adding in bfloat16 would lose every one of the ones.
      const Tensor half = Full({100}, rank == 0 ? 256 : 1, kBFloat16, checker.place());
      group.AllReduce(half, ReduceOp::kSum, {.algorithm = algorithm});
      EXPECT_EQ(ToVector<float>(half), std::vector<float>(100, BFloat16(255 + group.size())));

      for (const ReduceOp op : {ReduceOp::kMin, ReduceOp::kMax}) {
        const Tensor tensor = Full({group.size(), 33}, rank, kFloat32, checker.place());
        tensor.Slice(rank, rank + 1).Fill(NAN);
        group.AllReduce(tensor, op, {.algorithm = algorithm});
        for (const float value : ToVector<float>(tensor)) ASSERT_TRUE(std::isnan(value));
      }
    }
  });
}

TEST_P(Collectives, SubgroupsMayOverlap) {
  if (std::get<1>(GetParam()) != 4) GTEST_SKIP() << "is written for four ranks";
  Run([](const ProcessGroup& world, CollectiveChecker& checker) {
    for (const std::vector<int>& ranks : {std::vector{0, 1, 2}, {3, 2, 1}, {0, 3}, {0, 3}}) {
      const auto mine = std::find(ranks.begin(), ranks.end(), world.rank());
      if (mine == ranks.end()) continue;
      const ProcessGroup group = world.Subgroup(ranks);
      EXPECT_EQ(group.rank(), mine - ranks.begin());
      const Tensor all = Empty({group.size()}, kInt32, checker.place());
      group.AllGather(all, Full({1}, world.rank(), kInt32, checker.place()));
      EXPECT_EQ(ToVector<int>(all), ranks);
    }
  });
}

TEST_P(Collectives, ARefusalReachesEveryRankAndTheGroupCarriesOn) {
  if (std::get<1>(GetParam()) > 4) GTEST_SKIP() << "fewer ranks show the same";
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    const bool last = group.rank() == group.size() - 1;
    const Tensor tensor = Full({2}, 1, kInt32, checker.place());
    const std::string who = last ? "" : "Rank " + std::to_string(group.size() - 1) + " refused";
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {who, "cannot average int32"}, [&] {
      group.AllReduce(tensor, last ? ReduceOp::kAverage : ReduceOp::kSum);
    }));
    for (const ReduceOp op : {ReduceOp::kMin, ReduceOp::kMax}) {
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {who, "complex64", "no order"},
                         [&] { group.AllReduce(last ? tensor.To(kComplex64) : tensor, op); }));
    }
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {who, "product of complex64"}, [&] {
      group.AllReduce(last ? tensor.To(kComplex64) : tensor, ReduceOp::kProduct);
    }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {who, "bitwise_or of float32"}, [&] {
      group.AllReduce(last ? tensor.To(kFloat32) : tensor, ReduceOp::kBitwiseOr);
    }));
    for (const DType dtype : {kFloat8E8M0, kFloat8E4M3FNUZ, kFloat8E5M2FNUZ, kFloat4E2M1x2}) {
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {who, ToString(dtype), "to float32"}, [&] {
        group.AllReduce(last ? Zeros({2}, dtype, checker.place()) : tensor);
      }));
    }
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {who, "HostView()"},
                       [&] { group.AllReduce(last ? tensor.To(kPinned) : tensor); }));
    EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {who, "root is 9"},
                       [&] { group.Broadcast(tensor, last ? 9 : 0); }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"not [1]"},
                       [&] { group.AllGather(tensor.Slice(0, 1), tensor); }));
    group.AllReduce(tensor);
    EXPECT_EQ(ToVector<int>(tensor), std::vector<int>(2, group.size()));
  });
}

TEST_P(Collectives, ADisagreementShowsBothSidesAndClosesTheGroup) {
  if (const int size = std::get<1>(GetParam()); size != 2 && size != 4)
    GTEST_SKIP() << "is written for two and four ranks";
  Run([](const ProcessGroup& world, CollectiveChecker& checker) {
    const bool odd = world.rank() == 1;
    std::vector<int> all(world.size());
    for (int rank = 0; rank < world.size(); ++rank) all[rank] = rank;
    const Tensor tensor = Full({6}, 1, kFloat32, checker.place());
    const auto check = [&](std::string_view first, std::string_view second,
                           const std::function<void(const ProcessGroup&)>& call) {
      const ProcessGroup group = world.Subgroup(all);
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument,
                         {"Rank 0 called", first, "rank 1 called", second}, [&] { call(group); }));
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"closed"}, [&] { group.Barrier(); }));
    };
    check("[6]", "[0]",
          [&](const ProcessGroup& group) { group.AllReduce(tensor.Slice(0, odd ? 0 : 6)); });
    check("[2, 3]", "[3, 2]", [&](const ProcessGroup& group) {
      group.AllReduce(tensor.Reshape({odd ? 3 : 2, -1}));
    });
    check("float32", "int32",
          [&](const ProcessGroup& group) { group.AllReduce(odd ? tensor.To(kInt32) : tensor); });
    check("float32", "complex64", [&](const ProcessGroup& group) {
      group.AllReduce(odd ? tensor.To(kComplex64) : tensor);
    });
    check("sum", "max", [&](const ProcessGroup& group) {
      group.AllReduce(tensor, odd ? ReduceOp::kMax : ReduceOp::kSum);
    });
    check("root 0", "root 1",
          [&](const ProcessGroup& group) { group.Broadcast(tensor, odd ? 1 : 0); });
    check("AllReduce", "Barrier", [&](const ProcessGroup& group) {
      if (odd) {
        group.Barrier();
      } else {
        group.AllReduce(tensor);
      }
    });
    EXPECT_EQ(ToVector<int>(tensor), std::vector<int>(6, 1));
    if (world.local_size() < world.size()) return;
    check("buffer 1", "buffer 2", [&](const ProcessGroup& group) {
      const Tensor first = Rendezvous(SymmetricEmpty({6}, kFloat32, checker.place(), group), group)
                               .Buffer(group.rank());
      const Tensor second = Rendezvous(SymmetricEmpty({6}, kFloat32, checker.place(), group), group)
                                .Buffer(group.rank());
      group.AllReduce(odd ? second : first);
    });
  });
}

}  // namespace
}  // namespace paddle_lite::test
