#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "framework/io/file/output_file.h"
#include "platform/internal.h"

namespace paddle_lite::io {

// A new regular file that takes the place of `path` at Commit, and vanishes without one. It grants
// the access that the old file did. A symbolic link is replaced, not followed: in a model hub's
// cache, its target is shared by other revisions and named by its hash.
class AtomicFile {
 public:
  // The new file has no name until Commit, so that even a kill leaves nothing behind. Where the
  // file system cannot do that, or without `try_unnamed`, it is a hidden file beside the old one.
  // Where it cannot rename, the file has its own name from the Start, and replaces none.
  explicit AtomicFile(const std::string& path, bool try_unnamed = true);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Call one of these, once. The first gives the file to fill, which will have `bytes`.
  OutputFile& Start(std::size_t bytes);
  void Write(std::string_view content);
  // The data is stored, and the file closed, before it gets the name.
  void Commit();

 private:
  // The other constructor delegates to it, so that the destructor runs if that one throws.
  AtomicFile() = default;

  bool CanRename();
  Descriptor Create(const char* name, mode_t mode) const;
  void CreateTemporary(mode_t mode, bool try_unnamed);
  void CreateUnderOwnName();
  void RemoveUnfinished();
  [[noreturn]] void FailToSave(int error_number, std::string_view step = {}) const;

  std::string path_;
  std::string name_;
  std::string unfinished_name_;  // Empty while there is none to remove.
  Descriptor folder_;
  Descriptor file_;
  std::optional<OutputFile> output_;
  bool renames_ = true;
};

}  // namespace paddle_lite::io
