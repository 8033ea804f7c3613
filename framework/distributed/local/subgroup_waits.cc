#include "framework/distributed/local/subgroup_waits.h"

#include "framework/distributed/local/subgroup_list.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

std::size_t SubgroupWaits::SharedBytes(int ranks) {
  return ranks * (sizeof(ListText) + ranks * sizeof(std::uint32_t));
}

SubgroupWaits::SubgroupWaits(std::byte* shared, int rank, const std::vector<int>& names,
                             const GroupHealth& health)
    : texts_(reinterpret_cast<ListText*>(shared)),
      hashes_(reinterpret_cast<std::atomic<std::uint32_t>*>(texts_ + names.size())),
      rank_(rank),
      names_(names),
      health_(health) {}

std::atomic<std::uint32_t>& SubgroupWaits::AwaitedHash(int rank, int other) const {
  return hashes_[rank * names_.size() + other];
}

void SubgroupWaits::Meet(const std::vector<int>& members, const std::string& list,
                         FunctionRef<void(FunctionRef<void()>)> meet) const {
  const auto hash = static_cast<std::uint32_t>(std::hash<std::string>()(list) | 1);
  const auto watch = [&] {
    health_.CheckOpen();
    for (const int member : members) {
      if (health_.CallsNoMore(member)) {
        health_.CheckOpen();  // It may have left because of that failure.
        Fail(ErrorCode::kUnavailable, "Rank ", names_[member], " ended before it called Subgroup.");
      }
      const std::uint32_t theirs = AwaitedHash(member, rank_);
      if (theirs == 0 || theirs == hash) continue;
      health_.Close(
          ErrorCode::kInvalidArgument,
          DescribeDifferentLists(names_[rank_], list, names_[member], texts_[member].data()));
      health_.FailAsClosed();
    }
  };
  const auto publish = [&](std::uint32_t value) {
    for (const int member : members) AwaitedHash(rank_, member) = value;
  };
  ListText& text = texts_[rank_];
  const std::size_t length = list.copy(text.data(), text.size() - 1);
  text[length] = '\0';
  publish(hash);
  try {
    meet(watch);
  } catch (...) {
    publish(0);
    throw;
  }
  publish(0);
}

}  // namespace paddle_lite::distributed
