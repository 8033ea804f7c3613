// What a saved state's folder, its neighbours and its files are called.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace paddle_lite::io {

inline constexpr std::string_view kManifestName = "paddle_lite_state.json";

// What is stored for each rank has this and the rank after its name.
inline constexpr std::string_view kRankSuffix = "@rank";
std::string NameOnRank(std::string_view name, int rank);

// As PyTorch names file `index` of a rank's `count`. The rank and the index are from 0.
std::string RankShardName(int rank, std::size_t index, std::size_t count);
bool IsRankShardName(std::string_view name);

// A state's folder, and the hidden ones beside it. See Note [Swapping folders].
class StatePath {
 public:
  // Follows symbolic links, also one that leads nowhere yet.
  explicit StatePath(const std::filesystem::path& path);

  const std::filesystem::path& folder() const { return folder_; }
  // Where the old state lies between two renames.
  std::filesystem::path set_aside() const;
  // Where a new one is built, or an old one removed.
  std::filesystem::path Staging(std::string_view token) const;

 private:
  std::filesystem::path folder_;
};

std::string NewStagingToken();
// The name of the state whose staging folder this is. Empty for any other name.
std::string_view StateOfStagingName(std::string_view name);

}  // namespace paddle_lite::io
