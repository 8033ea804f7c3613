#include "framework/distributed/details.h"

#include <array>
#include <vector>

#include "framework/distributed/collective_scope.h"
#include "platform/text.h"

namespace paddle_lite::distributed {
namespace {

using Text = std::array<char, 96>;

std::string_view Words(const Text& text) {
  const std::string_view padded(text.data(), text.size());
  return padded.substr(0, padded.find('\0'));
}

}  // namespace

void AgreeOnDetails(Group& group, const Announcement& announcement, std::string_view details) {
  Text mine = {};
  details.copy(mine.data(), mine.size());
  std::vector<Text> all(group.size);
  group.mesh->BreakIfFails<Disagreement>([&] {
    RunOnHost(group,
              {.operation = Operation::kAllGather,
               .out = reinterpret_cast<std::byte*>(all.data()),
               .in = reinterpret_cast<const std::byte*>(mine.data()),
               .count = sizeof(Text)},
              announcement);
    for (int rank = 1; rank < group.size; ++rank) {
      if (all[rank] == all[0]) continue;
      throw Disagreement(ErrorCode::kInvalidArgument,
                         StrCat("The ranks disagree, so the group is closed. Rank 0 called ",
                                NameOf(announcement.signature.operation), " with ", Words(all[0]),
                                ", but rank ", rank, " with ", Words(all[rank]), "."));
    }
  });
}

}  // namespace paddle_lite::distributed
