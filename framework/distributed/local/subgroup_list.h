// A subgroup's list of ranks in messages. paddle_lite::mpi uses these too, so they are inline.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite::distributed {

// "{0, 1, 3}".
inline std::string FormatRanks(const std::vector<int>& ranks) {
  std::string text;
  for (const int rank : ranks) text += StrCat(text.empty() ? "" : ", ", rank);
  return "{" + text + "}";
}

inline std::string DescribeDifferentLists(int rank, std::string_view list, int other_rank,
                                          std::string_view other_list) {
  const auto shorten = [](std::string_view text) {
    constexpr std::size_t kLongest = 200;  // Both fit in a closed group's message.
    return StrCat(text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
  };
  return StrCat("Rank ", rank, " called Subgroup with ", shorten(list), ", but rank ", other_rank,
                " with ", shorten(other_list),
                ". A subgroup's ranks pass the same list, and make their subgroups in the same "
                "order.");
}

}  // namespace paddle_lite::distributed
