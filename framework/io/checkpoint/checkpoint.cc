#include "framework/io/checkpoint/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <utility>

#include "framework/io/checkpoint/file_name.h"
#include "framework/io/checkpoint/folder.h"
#include "framework/io/checkpoint/hub_cache.h"
#include "framework/io/checkpoint/quantised.h"
#include "framework/io/checkpoint/shard_index.h"
#include "framework/io/file/path_hint.h"
#include "framework/io/formats/other_formats.h"
#include "platform/base/fail.h"
#include "platform/base/function_ref.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

// The file of each tensor.
using Index = std::map<std::string, std::string>;

// Runs `check`, and completes the clause that it may throw.
void Checking(const std::string& path, FunctionRef<void()> check) {
  try {
    check();
  } catch (const Error& error) {
    FailBecause(error, "Cannot load ", Quote(path), ": ", error.what());
  }
}

std::size_t HeaderLength(std::string_view start, std::size_t file_bytes) {
  if (file_bytes == 0) Fail(kInvalidArgument, "the file is empty. Download or copy it again.");
  std::size_t length = 0;
  std::memcpy(&length, start.data(), std::min(start.size(), kLengthBytes));
  const std::string_view json = Trim(start.substr(std::min(start.size(), kLengthBytes)));
  if (length > kMaxHeaderBytes || !(json.empty() || json.starts_with('{'))) {
    RefuseOtherFormats(start);
    Fail(kInvalidArgument, "it is not a safetensors file, which starts with a header's length, at ",
         "most ", kMaxHeaderBytes, ", and a JSON object. It starts with ",
         Quote(start.substr(0, 32)), ".");
  }
  if (kLengthBytes + length > file_bytes) {
    Fail(kInvalidArgument, "the file is truncated: it ends within its header, after ", file_bytes,
         " bytes. Download or copy it again.");
  }
  return length;
}

struct Shard {
  FileVersion file;
  std::size_t data_start = 0;
  Header header;
};

Shard ReadShard(const std::string& path) {
  const InputFile file(path);
  const std::size_t size = file.version().size;
  const std::string start = file.ReadText(0, std::min(size, kSniffBytes));
  std::size_t length = 0;
  Checking(path, [&] { length = HeaderLength(start, size); });
  const std::string json = file.ReadText(kLengthBytes, length);
  file.CheckUnchanged();
  Shard shard = {file.version(), kLengthBytes + length, {}};
  Checking(path, [&] { shard.header = ParseHeader(json, size - shard.data_start); });
  return shard;
}

Index ReadIndex(const std::string& path) {
  const InputFile file(path);
  const std::size_t size = file.version().size;
  if (size > kMaxHeaderBytes) {
    Fail(kOutOfRange, "Cannot load ", Quote(path), ": it has ", size,
         " bytes, and a shard index may have ", kMaxHeaderBytes, ".");
  }
  const std::string json = file.ReadText(0, size);
  file.CheckUnchanged();
  Index index;
  Checking(path, [&] {
    RefuseOtherFormats(json.substr(0, kSniffBytes));
    index = ParseShardIndex(json);
  });
  return index;
}

StoredTensor Locate(const Entry& entry, const Shard& shard, std::size_t file) {
  return {entry.dtype, entry.dims, file, shard.data_start + entry.offset, entry.bytes};
}

Checkpoint OpenFile(const std::string& path) {
  Shard shard = ReadShard(path);
  Checkpoint checkpoint = {path, {shard.file}, {}, {}, std::move(shard.header.metadata)};
  for (Entry& entry : shard.header.entries) {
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
                      const Index& index) {
  const auto refuse = [&](ErrorCode code, const auto&... parts) {
    Fail(code, "Cannot load ", Quote(path), ": ", parts...);
  };
  Checkpoint checkpoint = {path};
  std::map<std::string, StoredTensor> tensors;
  std::size_t header_bytes = 0;
  for (const std::string& file : files) {
    Shard shard = ReadShard(folder / file);
    for (Entry& entry : shard.header.entries) {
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
    checkpoint.metadata.merge(shard.header.metadata);
    header_bytes += shard.data_start;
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

Checkpoint OpenIndex(const fs::path& path) {
  const Index index = ReadIndex(path);
  return OpenShards(path, path.parent_path(), FindShards(path, FilesOf(index)), index);
}

Checkpoint OpenFileOrIndex(const std::string& path) {
  return IsIndexName(path) ? OpenIndex(path) : OpenFile(path);
}

Checkpoint OpenFolder(const fs::path& given) {
  const fs::path folder = IsHubCache(given) ? FindSnapshot(given) : given;
  const FileNames files = FindCheckpoint(
      folder, [&](const std::string& index) { return FilesOf(ReadIndex(folder / index)); });
  if (files.size() == 1) return OpenFileOrIndex(folder / *files.begin());
  return OpenShards(folder, folder, files, {});
}

}  // namespace

Checkpoint OpenCheckpoint(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    Fail(kInvalidArgument, "Cannot load ", Quote(path), ": it is not a path.");
  }
  // The files are opened again later, perhaps from another working directory.
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (error) FailWithErrno(error.value(), StrCat("Cannot load ", Quote(path)));
  const bool is_folder = fs::is_directory(absolute, error);
  if (error == std::errc::no_such_file_or_directory) {
    if (const std::string hint = ModelPathHint(path); !hint.empty()) {
      FailWithErrno(ENOENT, StrCat("Cannot load ", Quote(path)), hint);
    }
  }
  Checkpoint checkpoint = is_folder ? OpenFolder(absolute) : OpenFileOrIndex(absolute);
  MarkQuantised(checkpoint);
  return checkpoint;
}

}  // namespace paddle_lite::io
