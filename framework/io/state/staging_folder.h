// Building a state beside the one that it replaces.
//
// Note [Swapping folders]: PyTorch's reader merges every file of a folder, so old and new ones must
// never meet. A save fills a hidden sibling, and one system call exchanges the two. Where the file
// system cannot, as NFS cannot, the old folder is first renamed to StatePath::set_aside. Until the
// second rename the path is absent: a reader then opens that folder, and the next save puts it
// back.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "framework/io/file/output_file.h"
#include "framework/io/state/manifest.h"
#include "framework/io/state/names.h"
#include "platform/internal.h"

namespace paddle_lite::io {

// One rank has it. Without a Commit it vanishes, with whatever the ranks have written there.
class StagingFolder {
 public:
  // Throws unless the path may be replaced. It clears what earlier saves have left, which fails
  // one to the same path that is still under way.
  explicit StagingFolder(const StatePath& state);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  // For StatePath::Staging.
  const std::string& token() const { return token_; }

  // The manifest's files are synced. Returns what RemoveStateFolder does for the old state.
  std::vector<Descriptor> Commit(const Manifest& manifest);

 private:
  // The other constructor delegates to it, so that the destructor runs if that one throws.
  StagingFolder(StatePath state, std::string token);

  void Create();
  bool HoldsStateOrKeepNew() const;
  // Returns where the old state now lies, if there was one.
  std::filesystem::path Swap();
  [[noreturn]] void FailToSave(std::string_view step) const;

  const StatePath state_;
  const std::string token_;
  const std::filesystem::path path_;
  Descriptor folder_;
  bool swapped_ = false;
};

// Makes the file `name` of `bytes` in `staging`, has `write` fill it, and syncs it. It gets the
// access of the files in `replaced`.
void WriteStagedFile(const std::filesystem::path& staging, std::string_view name,
                     const std::filesystem::path& replaced, std::size_t bytes,
                     FunctionRef<void(OutputFile&)> write);

}  // namespace paddle_lite::io
