// Removing old states, and what killed saves have left. Only files that a save makes are removed,
// and a failure leaves the rest for the next save.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "framework/io/state/names.h"
#include "platform/internal.h"

namespace paddle_lite::io {

bool IsStateFileName(std::string_view name);

// Removes `folder`, which lies beside the state. It is renamed first, so that no save can commit
// it half removed, and no reader finds it so. Returns some of its files, still open: a disk takes
// long to free their blocks, and does that as they are closed.
std::vector<Descriptor> RemoveStateFolder(const StatePath& state,
                                          const std::filesystem::path& folder) noexcept;

// Removes the state's own staging folders, and those of its neighbours that no save uses.
void RemoveStagingFolders(const StatePath& state);

// Says, for as long as it stays open, that a save uses the staging folder.
void MarkAsInUse(const Descriptor& staging);

}  // namespace paddle_lite::io
