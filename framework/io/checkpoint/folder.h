// Which files of a folder make up its checkpoint.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "framework/io/formats/format.h"
#include "platform/internal.h"

namespace paddle_lite::io {

using FileNames = std::set<std::string, std::less<>>;

struct Shards {
  FileNames present = {};
  // Empty unless the options allow them. Of a numbered set it has only the first.
  FileNames absent = {};
};

// The folder's shard index, its one file of the format, or its set of numbered shards. If it has
// none, or several, the error says what is there. `files_of` gives the files that an index names.
Shards FindCheckpoint(const std::filesystem::path& folder, const Format& format,
                      const CheckpointOptions& options,
                      FunctionRef<FileNames(const std::string& index)> files_of);

// The files that the index at `path` names, and those beside it that are numbered with them.
Shards FindShards(const std::filesystem::path& path, const FileNames& named, const Format& format,
                  const CheckpointOptions& options);

// The file at `path`, which says that it is one of several, and the others beside it.
Shards FindSplit(const std::filesystem::path& path, FileSplit split,
                 const CheckpointOptions& options);

// The folder's safetensors files, if all are named as ranks' shards. Otherwise none.
FileNames FindRankShards(const std::filesystem::path& folder);

bool HasCheckpointFiles(const std::filesystem::path& folder, const Format& format);
FileNames ListSubfolders(const std::filesystem::path& folder);

// The first few, for a message.
std::string QuoteAll(const FileNames& names);

}  // namespace paddle_lite::io
