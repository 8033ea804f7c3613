#include "framework/io/checkpoint/checkpoint.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "framework/io/checkpoint/file_name.h"
#include "framework/io/checkpoint/folder.h"
#include "framework/io/checkpoint/hub_cache.h"
#include "framework/io/checkpoint/quantised.h"
#include "framework/io/checkpoint/shard_index.h"
#include "framework/io/formats/other_formats.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

// As much as the largest header of a safetensors file.
constexpr std::size_t kMaxIndexBytes = 100'000'000;
// Of all the shards of one checkpoint together.
constexpr std::size_t kMaxShardedHeaderBytes = 200'000'000;

// The file of each tensor.
using Index = std::map<std::string, std::string>;

// Runs `parse`, which reads `file`, and completes the clause that it may throw.
void ParseFile(const InputFile& file, FunctionRef<void()> parse) {
  try {
    parse();
  } catch (const Error& error) {
    if (error.error_number() != 0) throw;  // A read has failed, and says so in full.
    file.CheckUnchanged();                 // That would be the real cause.
    FailBecause(error, "Cannot load ", Quote(file.version().path), ": ", error.what());
  }
  file.CheckUnchanged();
}

struct Shard {
  FileVersion file;
  FileListing listing = {};
};

// Sorts by name, and checks what the reading relies on, whatever the format has checked.
void SortAndCheck(FileListing& listing, std::size_t file_bytes) {
  std::vector<ListedTensor>& tensors = listing.tensors;
  if (!std::ranges::is_sorted(tensors, {}, &ListedTensor::name)) {
    std::ranges::sort(tensors, {}, &ListedTensor::name);
  }
  const auto twice = std::ranges::adjacent_find(tensors, {}, &ListedTensor::name);
  if (twice != tensors.end()) Fail(kInvalidArgument, "it lists ", Quote(twice->name), " twice.");
  const std::size_t data_bytes = file_bytes - std::min(listing.data_start, file_bytes);
  for (const ListedTensor& tensor : tensors) {
    if (tensor.bytes != CheckedBytes(tensor.dims, tensor.dtype)) {
      Fail(kInvalidArgument, "tensor ", Quote(tensor.name), " is ", tensor.dtype, " ", tensor.dims,
           ", but has ", tensor.bytes, " bytes.");
    }
    if (tensor.offset > data_bytes || tensor.bytes > data_bytes - tensor.offset) {
      Fail(kInvalidArgument, "the file is truncated: it ends before tensor ", Quote(tensor.name),
           " does. Download or copy it again.");
    }
  }
}

Shard ReadShard(const std::string& path, const Format& format) {
  const InputFile file(path);
  Shard shard = {file.version()};
  ParseFile(file, [&] {
    shard.listing = format.list(file);
    SortAndCheck(shard.listing, shard.file.size);
  });
  return shard;
}

Index ReadIndex(const std::string& path, const Format& format) {
  const InputFile file(path);
  const std::size_t size = file.version().size;
  Index index;
  ParseFile(file, [&] {
    if (size > kMaxIndexBytes) {
      Fail(kOutOfRange, "it has ", size, " bytes, and a shard index may have ", kMaxIndexBytes,
           ".");
    }
    const std::string json = file.ReadText(0, size);
    RefuseOtherFormats(json.substr(0, kSniffBytes));
    index = ParseShardIndex(json, format.extension);
  });
  return index;
}

StoredTensor Locate(const ListedTensor& entry, const Shard& shard, std::size_t file) {
  return {entry.dtype, entry.dims, file, shard.listing.data_start + entry.offset, entry.bytes};
}

Checkpoint OpenFile(const std::string& path, const Format& format) {
  Shard shard = ReadShard(path, format);
  Checkpoint checkpoint = {path, {shard.file}, {}, {}, std::move(shard.listing.metadata)};
  for (ListedTensor& entry : shard.listing.tensors) {
    checkpoint.tensors.push_back(Locate(entry, shard, 0));
    checkpoint.names.push_back(std::move(entry.name));
  }
  return checkpoint;
}

FileNames FilesOf(const Index& index) {
  FileNames files;
  for (const auto& [tensor, file] : index) files.insert(file);
  return files;
}

// Every tensor of `files`, which are in `folder`. The index picks among those of one name.
Checkpoint OpenShards(const std::string& path, const fs::path& folder, const FileNames& files,
                      const Index& index, const Format& format) {
  const auto refuse = [&](ErrorCode code, const auto&... parts) {
    Fail(code, "Cannot load ", Quote(path), ": ", parts...);
  };
  Checkpoint checkpoint = {path};
  std::map<std::string, StoredTensor> tensors;
  std::size_t header_bytes = 0;
  for (const std::string& file : files) {
    Shard shard = ReadShard(folder / file, format);
    for (ListedTensor& entry : shard.listing.tensors) {
      const auto listed = index.find(entry.name);
      if (listed != index.end() && listed->second != file) continue;
      const StoredTensor stored = Locate(entry, shard, checkpoint.files.size());
      const auto [other, is_new] = tensors.emplace(std::move(entry.name), stored);
      if (is_new) continue;
      const fs::path other_path = checkpoint.files[other->second.file].path;
      refuse(kInvalidArgument, "tensor ", Quote(other->first), " is in both ",
             Quote(other_path.lexically_relative(folder).native()), " and ", Quote(file),
             ". Name the right one in the weight_map of an index.");
    }
    checkpoint.files.push_back(std::move(shard.file));
    checkpoint.metadata.merge(shard.listing.metadata);
    header_bytes += shard.listing.data_start;
    if (header_bytes > kMaxShardedHeaderBytes || checkpoint.metadata.size() > kMaxTensors ||
        tensors.size() > kMaxTensors) {
      refuse(kOutOfRange, "all its shards together may have ", kMaxShardedHeaderBytes,
             " bytes of headers, ", kMaxTensors, " tensors and as many metadata entries.");
    }
  }
  for (const auto& [name, file] : index) {
    if (tensors.contains(name)) continue;
    refuse(kInvalidArgument, "the index puts tensor ", Quote(name), " in ", Quote(file),
           ", which lacks it. Take the index and the shards from one revision of the model.");
  }
  while (!tensors.empty()) {
    auto tensor = tensors.extract(tensors.begin());
    checkpoint.names.push_back(std::move(tensor.key()));
    checkpoint.tensors.push_back(tensor.mapped());
  }
  return checkpoint;
}

Checkpoint OpenIndex(const fs::path& path, const Format& format) {
  const Index index = ReadIndex(path, format);
  return OpenShards(path, path.parent_path(), FindShards(path, FilesOf(index), format), index,
                    format);
}

Checkpoint OpenFileOrIndex(const std::string& path, const Format& format) {
  return IsIndexName(path) ? OpenIndex(path, format) : OpenFile(path, format);
}

Checkpoint OpenFolder(const fs::path& given, const Format& format) {
  const fs::path folder =
      IsHubCache(given) && !HasCheckpointFiles(given, format) ? FindSnapshot(given) : given;
  const FileNames files = FindCheckpoint(folder, format, [&](const std::string& index) {
    return FilesOf(ReadIndex(folder / index, format));
  });
  if (files.size() == 1) return OpenFileOrIndex(folder / *files.begin(), format);
  return OpenShards(folder, folder, files, {}, format);
}

}  // namespace

Checkpoint OpenCheckpoint(const std::string& path, const Format& format) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    Fail(kInvalidArgument, "Cannot load ", Quote(path), ": it is not a path.");
  }
  // The files are opened again later, perhaps from another working directory.
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (error) FailWithErrno(error.value(), StrCat("Cannot load ", Quote(path)));
  const bool is_folder = fs::is_directory(absolute, error);
  if (error == std::errc::no_such_file_or_directory) {
    if (const std::string hint = ModelPathHint(path, format.extension); !hint.empty()) {
      FailWithErrno(ENOENT, StrCat("Cannot load ", Quote(path)), hint);
    }
  }
  Checkpoint checkpoint =
      is_folder ? OpenFolder(absolute, format) : OpenFileOrIndex(absolute, format);
  MarkQuantised(checkpoint);
  return checkpoint;
}

}  // namespace paddle_lite::io
