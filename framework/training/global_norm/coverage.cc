#include "framework/training/global_norm/coverage.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "framework/tensor/factories.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// The bit of a tag by which a rank asks for the numbers to be exchanged.
constexpr std::uint64_t kWantsNumbers = 1;

std::uint64_t RandomEvenNumber() { return RandomWord() & ~kWantsNumbers; }

}  // namespace

RankCoverage::RankCoverage(std::size_t groups)
    : has_third_group_(groups > 2), numbers_{RandomEvenNumber()} {}

std::uint64_t RankCoverage::tag() const {
  return std::accumulate(numbers_.begin(), numbers_.end(), has_third_group_ ? kWantsNumbers : 0);
}

bool RankCoverage::Join(const ProcessGroup& group, std::vector<std::uint64_t> tags) {
  bool exchange = false;
  for (std::uint64_t& sum : tags) {
    exchange = exchange || (sum & kWantsNumbers) != 0;
    sum &= ~kWantsNumbers;
  }
  std::vector<std::vector<std::uint64_t>> numbers;
  if (exchange) {
    numbers = GatherNumbers(group);
  } else {
    for (const std::uint64_t sum : tags) numbers.push_back({sum});
  }

  std::map<std::uint64_t, int> first_holders;
  for (int rank = 0; rank < group.size(); ++rank) {
    for (const std::uint64_t number : numbers[rank]) {
      const int first = first_holders.try_emplace(number, rank).first->second;
      if (tags[first] == tags[rank]) continue;
      Fail(ErrorCode::kInvalidArgument, "The earlier groups of a norm gave ranks ", first, " and ",
           rank, " of this one totals that overlap in part, so some ranks would count twice. ",
           "Pass groups that form a grid, or one group of all the ranks.");
    }
  }
  numbers_.clear();
  for (const auto& [number, holder] : first_holders) numbers_.push_back(number);
  return std::ranges::find(tags, tags[group.rank()]) == tags.begin() + group.rank();
}

std::vector<std::vector<std::uint64_t>> RankCoverage::GatherNumbers(
    const ProcessGroup& group) const {
  const Tensor longest = Full({1}, numbers_.size(), DType::kInt64, CPUPlace());
  group.AllReduce(longest, ReduceOp::kMax);
  const auto length = longest.item<std::int64_t>();
  std::vector<std::uint64_t> padded = numbers_;
  padded.resize(length, numbers_.back());
  const Tensor all = Empty({group.size() * length}, DType::kUInt64, CPUPlace());
  group.AllGather(all, FromVector(padded, CPUPlace()));

  std::vector<std::vector<std::uint64_t>> numbers;
  numbers.reserve(group.size());
  const auto* gathered = all.data<const std::uint64_t>();
  for (int rank = 0; rank < group.size(); ++rank) {
    numbers.emplace_back(gathered + rank * length, gathered + (rank + 1) * length);
  }
  return numbers;
}

}  // namespace paddle_lite
