#include "framework/distributed/group/exchange_bytes.h"

#include <algorithm>
#include <cstdint>

#include "framework/distributed/group/call_details.h"
#include "framework/distributed/group/run_collective.h"

namespace paddle_lite::distributed {

std::vector<std::string> ExchangeBytes(const ProcessGroup& handle, Operation operation,
                                       FunctionRef<std::string()> step) {
  Group& group = GroupAccess::Of(handle);
  const Announcement call(operation, {}, DType::kUInt8, CPUPlace());
  std::string mine;
  std::vector<std::string> all(group.size());
  const auto gather = [&] {
    const std::vector<std::uint64_t> sizes = AgreeOnDetails(group, call, "", mine.size());
    const std::size_t longest = std::ranges::max(sizes);
    if (longest == 0) return;
    mine.resize(longest);
    std::string padded(longest * all.size(), '\0');
    RunOnHost(group,
              {.operation = Operation::kAllGather,
               .out = reinterpret_cast<std::byte*>(padded.data()),
               .in = reinterpret_cast<const std::byte*>(mine.data()),
               .count = static_cast<std::int64_t>(longest)},
              call);
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      all[rank] = padded.substr(rank * longest, sizes[rank]);
    }
  };
  RunCollective(
      group, operation, {}, [&] { mine = step(); }, gather);
  return all;
}

}  // namespace paddle_lite::distributed
