#include "framework/io/checkpoint/hub_cache.h"

#include <algorithm>
#include <climits>

#include "framework/io/checkpoint/file_name.h"
#include "framework/io/checkpoint/folder.h"
#include "framework/io/file/input_file.h"
#include "framework/io/file/path_hint.h"
#include "framework/io/formats/other_formats.h"
#include "platform/internal.h"

namespace paddle_lite::io {

namespace {

// Whether it is like "gpt2" or "Qwen/Qwen2.5-0.5B", and not within a folder that exists.
bool LooksLikeHubName(const std::string& path) {
  constexpr std::size_t kLongestName = 200;  // The hub allows 96 bytes for each part.
  const std::string lower = ToLower(path);
  if (lower.size() > kLongestName || HasModelExtension(lower) || IsIndexName(lower) ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-/") != std::string::npos) {
    return false;
  }
  const std::vector<std::string_view> parts = Split(path, '/');
  const auto is_name = [](std::string_view part) { return !part.empty() && part[0] != '.'; };
  std::error_code ignored;
  return parts.size() <= 2 && std::ranges::all_of(parts, is_name) &&
         !std::filesystem::exists(parts[0], ignored);
}

}  // namespace

namespace fs = std::filesystem;

bool IsHubCache(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_directory(folder / "snapshots", ignored) &&
         (fs::is_directory(folder / "refs", ignored) ||
          fs::is_directory(folder / "blobs", ignored));
}

fs::path FindSnapshot(const fs::path& folder) {
  const fs::path snapshots = folder / "snapshots";
  const FileNames revisions = ListSubfolders(snapshots);
  const auto refuse = [&](ErrorCode code, std::string_view why) {
    Fail(code, "Cannot load ", Quote(folder.native()), ": ", why,
         revisions.empty()
             ? ". Download the model again."
             : StrCat(". Give one of the folders under snapshots/ (", QuoteAll(revisions), ")."));
  };
  const fs::path ref = folder / "refs/main";
  if (std::error_code ignored; !fs::exists(ref, ignored)) {
    if (revisions.size() == 1) return snapshots / *revisions.begin();
    refuse(revisions.empty() ? ErrorCode::kNotFound : ErrorCode::kInvalidArgument,
           "this hub cache has no refs/main");
  }
  const InputFile file(ref);
  const std::string text = file.ReadText(0, std::min<std::size_t>(file.version().size, PATH_MAX));
  const std::string_view revision = Trim(text);
  if (!revisions.contains(revision)) {
    refuse(ErrorCode::kNotFound,
           StrCat("its refs/main names the snapshot ", Quote(revision), ", which is missing"));
  }
  return snapshots / revision;
}

std::string ModelPathHint(const std::string& path) {
  if (!LooksLikeHubName(path)) return PathHint(path);
  return StrCat(" If it names a model on the Hugging Face hub, run `hf download ", path,
                "` and give the folder that it prints.");
}

}  // namespace paddle_lite::io
