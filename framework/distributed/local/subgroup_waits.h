#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "framework/distributed/local/group_health.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// Which subgroup each of a machine's ranks is waiting to form, in shared memory. Ranks that pass
// different lists would otherwise wait for each other until their timeout.
class SubgroupWaits {
 public:
  static std::size_t SharedBytes(int ranks);

  // `shared` has SharedBytes, zeroed at first. It, `names` and `health` outlive this object.
  SubgroupWaits(std::byte* shared, int rank, const std::vector<int>& names,
                const GroupHealth& health);

  // Runs `meet`, which waits for the other ranks of the subgroup `list` and now and then calls
  // `watch`. That throws if one of `members`, its ranks on this machine, will never come: it is
  // gone, or waits for this rank with another list, which closes the group. The members must wait
  // for each other once more before any of them starts another subgroup.
  void Meet(const std::vector<int>& members, const std::string& list,
            FunctionRef<void(FunctionRef<void()> watch)> meet) const;

 private:
  using ListText = std::array<char, 256>;

  // A hash of the list of the subgroup in which `rank` waits for `other`, or 0.
  std::atomic<std::uint32_t>& AwaitedHash(int rank, int other) const;

  ListText* const texts_;  // By rank: the list that it last waited with, for messages.
  std::atomic<std::uint32_t>* const hashes_;
  const int rank_;
  const std::vector<int>& names_;
  const GroupHealth& health_;
};

}  // namespace paddle_lite::distributed
