// Who may use a file: its owner, group, mode and ACL, which lies among its extended attributes.
#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <string>

#include "platform/internal.h"

namespace paddle_lite::io {

// Whether an errno says that the kernel or the file system lacks a feature.
inline bool IsUnsupported(int error) { return error == ENOSYS || error == EOPNOTSUPP; }

// Gives a new file or folder the access and extended attributes of the one at `path`, whose status
// is `old`. Only root may give a file away, so an owner or a group that cannot stay keeps its
// rights through an ACL entry. Throws "Cannot save <path>: ..." if the old file's ACL cannot be
// kept.
void CopyAccess(const std::string& path, const struct stat& old, const Descriptor& file);

}  // namespace paddle_lite::io
