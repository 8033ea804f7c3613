#include "framework/distributed/group/call_details.h"

#include <array>
#include <vector>

#include "framework/distributed/group/run_collective.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using Text = std::array<char, 96>;

struct Message {
  Text text;
  std::uint64_t tag;
};

std::string_view Words(const Text& text) {
  const std::string_view padded(text.data(), text.size());
  return padded.substr(0, padded.find('\0'));
}

}  // namespace

std::vector<std::uint64_t> AgreeOnDetails(Group& group, const Announcement& announcement,
                                          std::string_view details, std::uint64_t tag) {
  Message mine = {{}, tag};
  details.copy(mine.text.data(), mine.text.size());
  std::vector<Message> all(group.size());
  std::vector<std::uint64_t> tags(group.size());
  group.health().CloseIfThrows<DisagreementError>([&] {
    RunOnHost(group,
              {.operation = Operation::kAllGather,
               .out = reinterpret_cast<std::byte*>(all.data()),
               .in = reinterpret_cast<const std::byte*>(&mine),
               .count = sizeof(Message)},
              announcement);
    for (int rank = 1; rank < group.size(); ++rank) {
      if (all[rank].text == all[0].text) continue;
      throw DisagreementError(
          ErrorCode::kInvalidArgument,
          StrCat("The ranks disagree, so the group is closed. Rank 0 called ",
                 NameOf(announcement.signature.operation), " with ", Words(all[0].text),
                 ", but rank ", rank, " with ", Words(all[rank].text), "."));
    }
  });
  for (int rank = 0; rank < group.size(); ++rank) tags[rank] = all[rank].tag;
  return tags;
}

}  // namespace paddle_lite::distributed
