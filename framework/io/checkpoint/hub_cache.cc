#include "framework/io/checkpoint/hub_cache.h"

#include <algorithm>
#include <climits>

#include "framework/io/file/input_file.h"
#include "framework/io/checkpoint/folder.h"
#include "platform/base/fail.h"

namespace paddle_lite::io {

namespace fs = std::filesystem;

bool IsHubCache(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_directory(folder / "snapshots", ignored) &&
         (fs::is_directory(folder / "refs", ignored) ||
          fs::is_directory(folder / "blobs", ignored)) &&
         !HasSafetensors(folder);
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

}  // namespace paddle_lite::io
