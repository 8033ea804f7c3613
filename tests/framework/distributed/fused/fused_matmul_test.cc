#include <cmath>
#include <tuple>

#include "framework/distributed/fused/workspace.h"
#include "tests/support/ranks.h"
#include "tests/support/reference.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using distributed::FusedWorkspace;
using Values = std::vector<double>;

Tensor OnCpu(const Values& values, const Shape& dims) {
  return FromVector(values, kCpu).Reshape(dims);
}

std::int64_t Count(const Shape& dims) {
  std::int64_t count = 1;
  for (const std::int64_t dim : dims) count *= dim;
  return count;
}

Shape Times(Shape dims, int dim, int factor) {
  dims[dim] *= factor;
  return dims;
}

Tensor PartOf(const Tensor& whole, int rank, int ranks, int dim) {
  const std::int64_t length = whole.dims()[dim] / ranks;
  return whole.Slice(rank * length, (rank + 1) * length, dim);
}

// One side of a product, which any rank can make from its seed. The values are small integers and
// the scales are powers of two, so every dtype holds them and sums in float32 are exact.
struct Side {
  Side(const Shape& dims, const std::optional<Shape>& scale_dims, bool right, unsigned seed) {
    std::mt19937 random(seed);
    Values numbers(Count(dims));
    for (double& number : numbers) number = static_cast<double>(random() % 10) - 2;
    values = OnCpu(numbers, dims);
    if (scale_dims) {
      Values scales(Count(*scale_dims));
      for (double& one : scales) one = std::ldexp(1, static_cast<int>(random() % 3) - 1);
      scale = OnCpu(scales, *scale_dims);
      const std::int64_t columns = dims[dims.size() - 1];
      for (std::size_t i = 0; i < numbers.size(); ++i) {
        numbers[i] *= scales[(right ? i % columns : i / columns) % scales.size()];
      }
    }
    scaled = OnCpu(numbers, dims);
  }

  Tensor values;
  std::optional<Tensor> scale;
  Tensor scaled;
};

// In float64, and then rounded to `dtype`.
Tensor Product(const Tensor& a, const Tensor& b, DType dtype) {
  const Values left = ToVector<double>(a);
  const Values right = ToVector<double>(b);
  const std::int64_t k = b.dims()[0];
  const std::int64_t n = b.dims()[1];
  Shape dims = a.dims();
  dims[dims.size() - 1] = n;
  Values out(Count(dims));
  for (std::int64_t i = 0; i < std::ssize(out); ++i) {
    for (std::int64_t j = 0; j < k; ++j) out[i] += left[i / n * k + j] * right[j * n + i % n];
    out[i] = static_cast<double>(ReferenceCast(out[i], kFloat64, dtype));
  }
  return OnCpu(out, dims);
}

enum class Scales { kNone, kTensor, kRows };

struct Case {
  DType a;
  DType b;
  DType out;
  Scales scales;
};
constexpr Case kCases[] = {{kFloat32, kFloat32, kFloat32, Scales::kNone},
                           {kBFloat16, kBFloat16, kBFloat16, Scales::kNone},
                           {kFloat16, kFloat16, kFloat16, Scales::kNone},
                           {kFloat8E4M3, kFloat8E4M3, kBFloat16, Scales::kTensor},
                           {kFloat8E4M3, kFloat8E5M2, kFloat32, Scales::kRows}};

Side Left(const Case& test, Shape dims, unsigned seed) {
  Shape rows = dims;
  rows[rows.size() - 1] = 1;
  if (test.scales == Scales::kNone) return {dims, std::nullopt, false, seed};
  return {dims, test.scales == Scales::kRows ? rows : Shape(), false, seed};
}

Side Right(const Case& test, std::int64_t k, std::int64_t n, unsigned seed) {
  if (test.scales == Scales::kNone) return {{k, n}, std::nullopt, true, seed};
  return {{k, n}, test.scales == Scales::kRows ? Shape{1, n} : Shape{1}, true, seed};
}

// One rank's side of the comparisons. Tensors have random strides every other time.
class FusedChecker {
 public:
  FusedChecker(const ProcessGroup& group, PlaceKind kind)
      : group_(group), place_(PlaceOfRank(kind, group)), stream_(place_), random_(group.rank()) {}

  const FusedWorkspace* workspace() const {
    return GroupAccess::Of(group_).fused_workspace(place_).get();
  }

  void CheckGather(const Case& test, const Shape& shard, int dim, std::optional<bool> pipelined) {
    SCOPED_TRACE(testing::Message() << "gather " << test.a << shard << " on " << dim);
    const int last = shard.size() - 1;
    const Shape joined = Times(shard, dim, ranks());
    const Tensor values = Empty(joined, kFloat64, kCpu);
    const Tensor scaled = Empty(joined, kFloat64, kCpu);
    const unsigned seed = seed_ += 100;
    for (int rank = 0; rank < ranks(); ++rank) {
      const Side side = Left(test, shard, seed + rank);
      PartOf(values, rank, ranks(), dim).CopyFrom(side.values);
      PartOf(scaled, rank, ranks(), dim).CopyFrom(side.scaled);
    }
    const Side mine = Left(test, shard, seed + group_.rank());
    const Tensor a = Input(mine.values, test.a);
    FusedMatmulOptions options = {
        .dim = dim == last ? -1 : dim, .pipelined = pipelined, .stream = stream_};
    if (mine.scale) options.a_scale = Input(*mine.scale, kFloat32);
    const Sample gathered = Output(joined, test.a);
    if (random_() % 2 == 0) options.gathered = gathered.tensor();
    std::vector<Tensor> bs;
    std::vector<Tensor> outputs;
    std::vector<Tensor> expected;
    for (const std::int64_t n : {5, 2 + group_.rank()}) {
      const Side b = Right(test, joined[last], n, seed + 50 + n);
      bs.push_back(Input(b.values, test.b));
      if (b.scale) options.b_scales.push_back(Input(*b.scale, kFloat32));
      expected.push_back(Product(scaled, b.scaled, test.out));
      outputs.push_back(Output(expected.back().dims(), test.out).tensor());
    }

    AllGatherMatmul(outputs, a, bs, group_, options);
    for (int i = 0; i < 2; ++i)
      EXPECT_EQ(ToVector<double>(outputs[i]), ToVector<double>(expected[i]));
    if (options.gathered) {
      EXPECT_EQ(gathered.After(), Reals(values));
    }
    if (mine.scale) return;
    const Tensor whole = Empty(joined, test.a, place_);
    group_.AllGather(whole, a, {.dim = dim});
    EXPECT_EQ(ToVector<double>(outputs[0]), ToVector<double>(Matmul(whole, bs[0])));
  }

  // `part` is the output's shape. The ranks differ in k.
  void CheckScatter(const Case& test, const Shape& part, int dim, std::optional<bool> pipelined) {
    SCOPED_TRACE(testing::Message() << "scatter " << test.a << part << " on " << dim);
    const int last = part.size() - 1;
    const unsigned seed = seed_ += 100;
    const ReduceOp op = calls_++ % 2 == 0 ? ReduceOp::kSum : ReduceOp::kAverage;
    const auto sides = [&](int rank) {
      Shape dims = Times(part, dim, ranks());
      const std::int64_t n = std::exchange(dims[last], 40 + rank);
      return std::pair(Left(test, dims, seed + rank), Right(test, dims[last], n, seed + 50 + rank));
    };
    std::vector<Real> expected(Count(part));
    for (int rank = 0; rank < ranks(); ++rank) {
      const auto [a, b] = sides(rank);
      const auto term =
          Reals(PartOf(Product(a.scaled, b.scaled, test.out), group_.rank(), ranks(), dim));
      for (std::size_t i = 0; i < term.size(); ++i) expected[i] += term[i];
    }
    for (Real& sum : expected) {
      const auto total = static_cast<float>(op == ReduceOp::kSum ? sum : sum / ranks());
      sum = ReferenceCast(total, kFloat32, test.out);
    }

    const auto [left, right] = sides(group_.rank());
    const Tensor a = Input(left.values, test.a);
    const Tensor b = Input(right.values, test.b);
    FusedMatmulOptions options = {.dim = dim, .pipelined = pipelined, .stream = stream_};
    if (left.scale) {
      options.a_scale = Input(*left.scale, kFloat32);
      options.b_scales = {Input(*right.scale, kFloat32)};
    }
    const Sample output = Output(part, test.out);
    MatmulReduceScatter(output.tensor(), a, b, group_, op, options);
    EXPECT_EQ(output.After(), expected);
    if (left.scale) return;
    const Tensor unfused = Empty(part, test.out, place_);
    group_.ReduceScatter(unfused, Matmul(a, b), op, {.dim = dim});
    EXPECT_EQ(output.After(), Reals(unfused));
  }

 private:
  int ranks() const { return group_.size(); }
  static std::vector<Real> Reals(const Tensor& tensor) {
    const Values values = ToVector<double>(tensor);
    return {values.begin(), values.end()};
  }
  Sample Output(const Shape& dims, DType dtype) {
    Sample sample(dims, dtype, place_, random_, /*dense=*/random_() % 2 == 0);
    sample.tensor().Fill(NAN);
    return sample;
  }
  Tensor Input(const Tensor& values, DType dtype) {
    Tensor tensor = Output(values.dims(), dtype).tensor();
    tensor.CopyFrom(values);
    return tensor;
  }

  ProcessGroup group_;
  Place place_;
  Stream stream_;
  std::mt19937_64 random_;
  unsigned seed_ = 0;
  int calls_ = 0;
};

std::string KindName(PlaceKind kind) { return kind == PlaceKind::kCUDA ? "cuda" : "cpu"; }

class FusedSweep : public testing::TestWithParam<std::tuple<PlaceKind, int>> {};
INSTANTIATE_TEST_SUITE_P(, FusedSweep,
                         testing::Combine(testing::Values(PlaceKind::kCPU, PlaceKind::kCUDA),
                                          testing::Range(1, 5)),
                         [](const auto& run) {
                           return KindName(std::get<0>(run.param)) +
                                  std::to_string(std::get<1>(run.param));
                         });

TEST_P(FusedSweep, MatchesTheReferenceAndTheUnfusedForm) {
  const PlaceKind kind = std::get<0>(GetParam());
  if (kind == PlaceKind::kCUDA) {
    SKIP_WITHOUT(kGpu0);
  }
  OnRanks(Exactly(std::get<1>(GetParam())), [&](const ProcessGroup& group) {
    FusedChecker checker(group, kind);
    for (const bool pipelined : {false, true}) {
      for (const Case& test : kCases) {
        for (int dim = 0; dim < 3; ++dim) {
          checker.CheckGather(test, {2, 3, 41}, dim, pipelined);
          checker.CheckScatter(test, {2, 3, 5}, dim, pipelined);
        }
      }
      checker.CheckGather(kCases[0], {0, 4}, 0, pipelined);
      checker.CheckGather(kCases[3], {3, 0}, 1, pipelined);
      checker.CheckScatter(kCases[0], {4, 0}, 0, pipelined);
      EXPECT_EQ(checker.workspace() != nullptr,
                pipelined && group.size() > 1 && group.local_size() == group.size());
    }
  });
}

class Fused : public testing::TestWithParam<PlaceKind> {
 protected:
  void SetUp() override {
    if (GetParam() == PlaceKind::kCUDA) {
      SKIP_WITHOUT(kGpu0);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Fused, testing::Values(PlaceKind::kCPU, PlaceKind::kCUDA),
                         [](const auto& run) { return KindName(run.param); });

TEST_P(Fused, PipelinesOnlyThickShardsAndReusesItsWorkspace) {
  OnRanks(Exactly(2), [&](const ProcessGroup& world) {
    for (const auto& [gather, dim, small, large] :
         {std::tuple(true, 0, Shape{127, 2}, Shape{128, 2}),
          std::tuple(true, 1, Shape{2, 1023}, Shape{2, 1024}),
          std::tuple(false, 0, Shape{127, 2}, Shape{128, 2}),
          std::tuple(false, 1, Shape{2, 127}, Shape{2, 128})}) {
      FusedChecker checker(world.Subgroup({0, 1}), GetParam());
      const auto check = gather ? &FusedChecker::CheckGather : &FusedChecker::CheckScatter;
      (checker.*check)(kCases[1], small, dim, std::nullopt);
      EXPECT_EQ(checker.workspace(), nullptr);
      (checker.*check)(kCases[1], large, dim, std::nullopt);
      ASSERT_NE(checker.workspace(), nullptr);
      const Tensor buffer = checker.workspace()->buffer;
      (checker.*check)(kCases[1], small, dim, true);
      EXPECT_EQ(checker.workspace()->buffer.data<const void>(), buffer.data<const void>());
    }
  });
}

TEST_P(Fused, BackToBackCallsDoNotOverwriteEachOthersShards) {
  OnRanks(Exactly(3), [&](const ProcessGroup& group) {
    const Place place = PlaceOfRank(GetParam(), group);
    const Tensor ones = Full({3, 3}, 1, kFloat32, place);
    const Stream streams[] = {Stream(place), Stream(place)};
    std::vector<std::pair<Tensor, Tensor>> results;
    for (int call = 0; call < 8; ++call) {
      const FusedMatmulOptions options = {.dim = 1, .pipelined = true, .stream = streams[call % 2]};
      const auto& [wide, narrow] =
          results.emplace_back(Empty({4, 3}, kFloat32, place), Empty({4, 1}, kFloat32, place));
      AllGatherMatmul({wide}, Full({4, 1}, call + group.rank(), kFloat32, place), {ones}, group,
                      options);
      MatmulReduceScatter(narrow, wide, ones, group, ReduceOp::kSum, options);
    }
    for (int call = 0; call < 8; ++call) {
      EXPECT_EQ(ToVector<int>(results[call].second), std::vector(4, 27 * (call + 1)));
    }
  });
}

TEST_P(Fused, PartialProductsKeepFloat32) {
  OnRanks(Exactly(2), [&](const ProcessGroup& group) {
    const Place place = PlaceOfRank(GetParam(), group);
    // Neither bfloat16 nor float16 holds 4097.
    for (const DType dtype : {kBFloat16, kFloat16}) {
      const Tensor a =
          OnCpu(group.rank() == 0 ? Values{4096, 1} : Values{-4096, 0}, {1, 2}).To(place, dtype);
      const Tensor out = Full({1, 1}, NAN, dtype, place);
      AllGatherMatmul({out}, a, {Full({4, 1}, 1, dtype, place)}, group,
                      {.dim = 1, .pipelined = true});
      EXPECT_EQ(out.item<float>(), 1);
    }
  });
}

TEST_P(Fused, OneRanksBadArgumentsReachAll) {
  OnRanks(Exactly(2), [&](const ProcessGroup& group) {
    const Place place = PlaceOfRank(GetParam(), group);
    const auto ones = [&](const Shape& dims, DType dtype = kFloat32) {
      return Full(dims, 1, dtype, place);
    };
    const Tensor a = ones({2, 4});
    const Tensor b = ones({4, 4});
    const Tensor out = ones({4, 4});
    const auto good = [&] { AllGatherMatmul({out}, a, {b}, group, {.pipelined = true}); };
    const auto refuses = [&](std::string_view words, const std::function<void()>& bad) {
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {words}, group.rank() == 1 ? bad : good));
    };
    const Tensor a8 = ones({2, 4}, kFloat8E4M3);
    const Tensor b8 = ones({4, 4}, kFloat8E4M3);
    refuses("needs 4 rows", [&] { AllGatherMatmul({out}, a, {ones({3, 4})}, group); });
    refuses("result has shape [4, 4]", [&] { AllGatherMatmul({ones({2, 4})}, a, {b}, group); });
    refuses("an output for each b", [&] { AllGatherMatmul({out}, a, {b, b}, group); });
    refuses("shares memory", [&] { AllGatherMatmul({b}, a, {b}, group); });
    refuses("one dtype", [&] { AllGatherMatmul({out}, a, {b8}, group); });
    refuses("by float8_e4m3fnuz", [&] {
      AllGatherMatmul({out}, a8, {ones({4, 4}, kFloat8E4M3FNUZ)}, group,
                      {.a_scale = ones({}), .b_scales = {ones({})}});
    });
    for (const DType dtype : {kComplex64, kFloat8E5M2FNUZ}) {
      EXPECT_TRUE(Throws(ErrorCode::kUnimplemented, {"not " + ToString(dtype)}, [&] {
        MatmulReduceScatter(out, ones({8, 4}, dtype), b, group);
      }));
    }
    refuses("need a_scale", [&] { AllGatherMatmul({out}, a8, {b8}, group); });
    refuses("the shape [2, 1]", [&] {
      AllGatherMatmul({out}, a8, {b8}, group, {.a_scale = ones({4}), .b_scales = {ones({})}});
    });
    refuses("split evenly", [&] { MatmulReduceScatter(out, ones({3, 4}), b, group); });
    refuses("sums or averages", [&] { MatmulReduceScatter(out, a, b, group, ReduceOp::kMax); });
    EXPECT_EQ(ToVector<int>(out), std::vector(16, 1));
    good();
    EXPECT_EQ(ToVector<int>(out), std::vector(16, 4));

    const bool first = group.rank() == 0;
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"pipelined = true", "pipelined = false"}, [&] {
      AllGatherMatmul({out}, a, {b}, group.Subgroup({0, 1}), {.pipelined = first});
    }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"MatmulReduceScatter", "sum", "average"}, [&] {
      MatmulReduceScatter(ones({1, 4}), a, b, group, first ? ReduceOp::kSum : ReduceOp::kAverage);
    }));
  });
}

}  // namespace
}  // namespace paddle_lite::test
