// The collectives that move a part for each rank, even or not, on any place and backend.
#include <numeric>

#include "tests/framework/distributed/collective_checker.h"

namespace paddle_lite::test {
namespace {

using Lengths = std::vector<std::int64_t>;
using Layout = CollectiveChecker::Layout;

// The length of what `from` has for `to`.
using LengthRule = std::function<std::int64_t(int from, int to)>;

// Calls on tensors of [outer, length, 2], which have their parts along the middle dimension.
class PartsChecker {
 public:
  PartsChecker(const ProcessGroup& group, CollectiveChecker& checker, Layout layout,
               std::int64_t outer, LengthRule length, bool gives_lengths = true)
      : group_(group),
        checker_(checker),
        layout_(layout),
        outer_(outer),
        length_(std::move(length)),
        gives_lengths_(gives_lengths) {}

  void CheckAllToAll() {
    const Whole sent = Join([&](int to) { return Part(rank_, to); });
    const Whole received = Join([&](int from) { return Part(from, rank_); });
    const Tensor input = Input(sent);
    const Tensor output = Output(received);
    group_.AllToAll(output, input,
                    {.dim = 1, .input_parts = sent.lengths, .output_parts = received.lengths});
    EXPECT_TRUE(checker_.Holds(output, received.values)) << "AllToAll";
    EXPECT_TRUE(checker_.Holds(input, sent.values));
  }

  void CheckGathers(int root) {
    const Whole all = Join([&](int from) { return Part(from, root); });
    const Tensor input = Input(Part(rank_, root));
    Tensor output = Output(all);
    group_.AllGather(output, input, {.dim = 1, .output_parts = all.lengths});
    EXPECT_TRUE(checker_.Holds(output, all.values)) << "AllGather";
    if (rank_ != root) return group_.Gather(Tensor(), input, root);
    output = Output(all);
    group_.Gather(output, input, root, {.dim = -2, .output_parts = all.lengths});
    EXPECT_TRUE(checker_.Holds(output, all.values)) << "Gather";
  }

  void CheckScatter(int root) {
    const Whole all = Join([&](int to) { return Part(root, to); });
    const Whole mine = Part(root, rank_);
    const Tensor input = rank_ == root ? Input(all) : Tensor();
    const Tensor output = Output(mine);
    group_.Scatter(output, input, root, {.dim = 1, .input_parts = all.lengths});
    EXPECT_TRUE(checker_.Holds(output, mine.values)) << "Scatter";
  }

  void CheckReduceScatter(ReduceOp op) {
    const auto term = [&](int from, int to) { return Part(from, to, length_(0, to)); };
    const Whole sent = Join([&](int to) { return term(rank_, to); });
    Whole total = term(0, rank_);
    for (int from = 1; from < group_.size(); ++from) {
      const Values next = term(from, rank_).values;
      for (std::size_t i = 0; i < next.size(); ++i)
        total.values[i] = Combined(total.values[i], next[i], op);
    }
    const Tensor input = Input(sent);
    const Tensor output = Output(total);
    group_.ReduceScatter(output, input, op, {.dim = 1, .input_parts = sent.lengths});
    EXPECT_TRUE(checker_.Holds(output, total.values)) << "ReduceScatter";
    EXPECT_TRUE(checker_.Holds(input, sent.values));
  }

  void CheckAll(int root, ReduceOp op) {
    CheckAllToAll();
    CheckGathers(root);
    CheckScatter(root);
    CheckReduceScatter(op);
  }

 private:
  struct Whole {
    std::int64_t length = 0;
    Values values = {};
    Lengths lengths = {};
  };

  Whole Part(int from, int to) const { return Part(from, to, length_(from, to)); }
  Whole Part(int from, int to, std::int64_t length) const {
    Whole part = {length, Values(outer_ * length * 2)};
    std::iota(part.values.begin(), part.values.end(), from * 1000 + to * 100);
    return part;
  }

  Whole Join(const std::function<Whole(int rank)>& part_of) const {
    Whole whole;
    std::vector<Whole> parts;
    for (int rank = 0; rank < group_.size(); ++rank) {
      whole.length += parts.emplace_back(part_of(rank)).length;
      if (gives_lengths_) whole.lengths.push_back(parts.back().length);
    }
    for (std::int64_t row = 0; row < outer_; ++row) {
      for (const Whole& part : parts) {
        const auto first = part.values.begin() + row * part.length * 2;
        whole.values.insert(whole.values.end(), first, first + part.length * 2);
      }
    }
    return whole;
  }

  Tensor Input(const Whole& whole) {
    return checker_.Make({outer_, whole.length, 2}, DType::kInt32, layout_, &whole.values);
  }
  Tensor Output(const Whole& whole) {
    // The checker has one symmetric buffer, which is the input's.
    const Layout layout = layout_ == Layout::kStrided ? layout_ : Layout::kOrdinary;
    return checker_.Make({outer_, whole.length, 2}, DType::kInt32, layout, nullptr);
  }

  const ProcessGroup& group_;
  const int rank_ = group_.rank();
  CollectiveChecker& checker_;
  const Layout layout_;
  const std::int64_t outer_;
  const LengthRule length_;
  const bool gives_lengths_;
};

TEST_P(Collectives, PartsMatchTheReference) {
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    const int last = group.size() - 1;
    const LengthRule uneven = [](int from, int to) { return (from * 2 + to * 3 + 1) % 4; };
    PartsChecker(group, checker, Layout::kOrdinary, 1, uneven).CheckAll(0, ReduceOp::kSum);
    PartsChecker(group, checker, Layout::kSymmetric, 3, uneven).CheckAll(last, ReduceOp::kMax);
    PartsChecker(group, checker, Layout::kStrided, 1, uneven)
        .CheckAll(last / 2, ReduceOp::kBitwiseXor);
    const LengthRule even = [](int, int) { return 3; };
    PartsChecker(group, checker, Layout::kOrdinary, 2, even, false)
        .CheckAll(last, ReduceOp::kBitwiseOr);
    const LengthRule empty = [](int, int) { return 0; };
    PartsChecker(group, checker, Layout::kOrdinary, 2, empty).CheckAll(0, ReduceOp::kSum);
    // Several times what a stage in shared memory holds, beside parts that end in its first round.
    const LengthRule one_long = [&](int from, int to) {
      return from == 0 && to == last ? 70'001 : to;
    };
    PartsChecker(group, checker, Layout::kOrdinary, 1, one_long).CheckAll(last, ReduceOp::kSum);
  });
}

TEST_P(Collectives, ScalarsAndOtherPartsAreStacked) {
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    const int size = group.size();
    const auto full = [&](const Shape& dims, int value) {
      return Full(dims, value, DType::kFloat32, checker.place());
    };
    Values ranks(size);
    std::iota(ranks.begin(), ranks.end(), 0);
    const Tensor all = full({size}, -1);
    group.AllGather(all, full({}, group.rank()));
    EXPECT_TRUE(checker.Holds(all, ranks));
    const Tensor scalar = full({}, -1);
    group.Scatter(scalar, all, size - 1);
    EXPECT_EQ(scalar.item<int>(), group.rank());
    group.ReduceScatter(scalar, all);
    EXPECT_EQ(scalar.item<int>(), group.rank() * size);

    const Tensor columns = full({2, size}, -1);
    Values twice = ranks;
    twice.insert(twice.end(), ranks.begin(), ranks.end());
    group.AllGather(columns, full({2}, group.rank()), {.dim = -1});
    EXPECT_TRUE(checker.Holds(columns, twice));
    columns.Fill(-1);
    group.Gather(columns, full({2}, group.rank()), 0, {.dim = 1});
    EXPECT_TRUE(checker.Holds(columns, group.rank() == 0 ? twice : Values(2 * size, -1)));

    group.AllToAll(all, all);  // In place.
    EXPECT_TRUE(checker.Holds(all, Values(size, group.rank())));
  });
}

TEST_P(Collectives, BadPartsAreRefusedAndUnequalOnesNamed) {
  if (std::get<1>(GetParam()) == 1) GTEST_SKIP() << "needs two ranks";
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    const int size = group.size();
    const bool odd = group.rank() == 1;
    const auto ones = [&](const Shape& dims) {
      return Full(dims, 1, DType::kFloat32, checker.place());
    };
    const Tensor output = Zeros({size}, DType::kFloat32, checker.place());
    const auto refused = [&](std::string_view text, const Tensor& input, const Lengths& parts) {
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {odd ? "" : "Rank 1 refused", text}, [&] {
        group.AllToAll(output, odd ? input : ones({size}),
                       {.input_parts = odd ? parts : Lengths()});
      }));
    };
    refused("Give input_parts", ones({size + 1}), {});
    refused("a length for each", ones({size}), {size});
    refused("add up to " + std::to_string(2 * size), ones({size}), Lengths(size, 2));
    refused("a length of -1", ones({size}), Lengths(size, -1));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"takes no output_parts"},
                       [&] { group.AllReduce(output, ReduceOp::kSum, {.output_parts = {1}}); }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"neither join nor stack"}, [&] {
      group.AllGather(output, ones({1, 1}));
    }));

    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument,
                       {"In Gather, rank 1 sends float32[2] to rank 0, which expects [1]"},
                       [&] { group.Gather(output, ones({odd ? 2 : 1}), 0); }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"closed"}, [&] { group.Barrier(); }));
    EXPECT_TRUE(checker.Holds(output, Values(size, 0)));
  });
}

}  // namespace
}  // namespace paddle_lite::test
