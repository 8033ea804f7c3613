#include "framework/io/state/names.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kShardExtension = ".safetensors";
constexpr std::string_view kStagingMark = ".paddle_lite-saving-";
// As many as the kernel follows.
constexpr int kMostLinks = 40;

std::string FiveDigits(std::size_t number) {
  const std::string digits = StrCat(number);
  return std::string(5 - std::min<std::size_t>(5, digits.size()), '0') + digits;
}

bool IsCount(std::string_view text) { return ParseNumber<std::uint64_t>(text).has_value(); }

}  // namespace

std::string NameOnRank(std::string_view name, int rank) { return StrCat(name, kRankSuffix, rank); }

std::string RankShardName(int rank, std::size_t index, std::size_t count) {
  return StrCat("shard-", FiveDigits(rank + 1), "-model-", FiveDigits(index + 1), "-of-",
                FiveDigits(count), kShardExtension);
}

bool IsRankShardName(std::string_view name) {
  if (!name.ends_with(kShardExtension)) return false;
  name.remove_suffix(kShardExtension.size());
  const std::vector<std::string_view> words = Split(name, '-');
  return words.size() == 6 && words[0] == "shard" && IsCount(words[1]) && words[2] == "model" &&
         IsCount(words[3]) && words[4] == "of" && IsCount(words[5]);
}

StatePath::StatePath(const fs::path& path) {
  std::error_code error;
  folder_ = fs::absolute(path, error);
  for (int links = 0; !error && links < kMostLinks; ++links) {
    folder_ = fs::weakly_canonical(folder_, error);
    if (!folder_.has_filename()) folder_ = folder_.parent_path();
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(folder_, is_no_link);
    if (is_no_link) break;
    folder_ = folder_.parent_path() / target;
  }
  if (error) FailWithErrno(error.value(), StrCat("Cannot follow the path ", Quote(path.native())));
}

fs::path StatePath::set_aside() const {
  return folder_.parent_path() / StrCat(".", folder_.filename().native(), ".paddle_lite-old");
}

fs::path StatePath::Staging(std::string_view token) const {
  return folder_.parent_path() / StrCat(".", folder_.filename().native(), kStagingMark, token);
}

std::string NewStagingToken() { return StrCat(RandomWord()); }

std::string_view StateOfStagingName(std::string_view name) {
  const std::size_t mark = name.rfind(kStagingMark);
  if (!name.starts_with('.') || mark == 0 || mark == std::string_view::npos) return {};
  return IsCount(name.substr(mark + kStagingMark.size())) ? name.substr(1, mark - 1) : "";
}

}  // namespace paddle_lite::io
