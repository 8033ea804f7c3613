// Which files of a folder make up its checkpoint.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "framework/io/formats/format.h"
#include "platform/internal.h"

namespace paddle_lite::io {

using FileNames = std::set<std::string, std::less<>>;

// The folder's shard index, its one file of the format, or its complete set of numbered shards. If
// it has none, or several, the error says what is there. `files_of` gives the files that an index
// names.
FileNames FindCheckpoint(const std::filesystem::path& folder, const Format& format,
                         FunctionRef<FileNames(const std::string& index)> files_of);

// The files that the index at `path` names, and those beside it that are numbered with them.
// Throws if a named one is missing.
FileNames FindShards(const std::filesystem::path& path, FileNames named, const Format& format);

bool HasCheckpointFiles(const std::filesystem::path& folder, const Format& format);
FileNames ListSubfolders(const std::filesystem::path& folder);

// The first few, for a message.
std::string QuoteAll(const FileNames& names);

}  // namespace paddle_lite::io
