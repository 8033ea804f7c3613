// From a path to a Checkpoint: which files it means, and their listings merged.
#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/checkpoint/file_name.h"
#include "framework/io/checkpoint/folder.h"
#include "framework/io/checkpoint/hub_cache.h"
#include "framework/io/checkpoint/list_file.h"
#include "framework/io/checkpoint/quantised.h"
#include "framework/io/state/open_state.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

// Of all the shards of one checkpoint together.
constexpr std::size_t kMaxShardedHeaderBytes = 200'000'000;

FileNames FilesOf(const ShardIndex& index) {
  FileNames files;
  for (const auto& [tensor, file] : index) files.insert(file);
  return files;
}

struct ListedFile {
  ListedFile(const std::string& path, const Format& format)
      : file(std::make_shared<InputFile>(path)), listing(ListFile(*file, format)) {}

  std::shared_ptr<const InputFile> file;
  FileListing listing;
};

// Serves one call.
class Opener {
 public:
  Opener(const Format& format, const OpenOptions& options) : format_(format), options_(options) {}

  Checkpoint OpenFolder(const fs::path& given) {
    const fs::path folder =
        IsHubCache(given) && !HasCheckpointFiles(given, format_) ? FindSnapshot(given) : given;
    const FileNames rank_shards = options_.variant.empty() ? FindRankShards(folder) : FileNames();
    if (!rank_shards.empty()) return OpenRankShards(folder, rank_shards, options_);
    const Shards shards = FindCheckpoint(folder, format_, options_, [&](const std::string& index) {
      return FilesOf(ReadIndex(folder / index, format_));
    });
    if (shards.present.size() == 1 && shards.absent.empty()) {
      return OpenFileOrIndex(folder / *shards.present.begin());
    }
    return MergeShards(folder, folder, shards, {});
  }

  Checkpoint OpenFileOrIndex(const fs::path& path) {
    const fs::path folder = path.parent_path();
    if (IsIndexName(path.native())) {
      const ShardIndex index = ReadIndex(path, format_);
      return MergeShards(path, folder, FindShards(path, FilesOf(index), format_, options_), index);
    }
    ListedFile listed(path, format_);
    if (const std::optional<FileSplit> split = listed.listing.split) {
      return MergeShards(path, folder, FindSplit(path, *split, options_), {});
    }
    checkpoint_.path = path;
    checkpoint_.tensors.reserve(listed.listing.tensors.size());
    for (ListedTensor& tensor : listed.listing.tensors) Append({std::move(tensor)});
    AddFile(std::move(listed));
    return std::move(checkpoint_);
  }

 private:
  template <typename... Parts>
  [[noreturn]] void Refuse(ErrorCode code, const Parts&... parts) const {
    Fail(code, "Cannot load ", Quote(checkpoint_.path), ": ", parts...);
  }

  void Append(StoredTensor tensor) {
    checkpoint_.names.push_back(tensor.name);
    checkpoint_.tensors.push_back(std::move(tensor));
  }

  void AddFile(ListedFile listed) {
    checkpoint_.AddFile(std::move(listed.file), options_.hold_files);
    checkpoint_.metadata.merge(listed.listing.metadata);
    header_bytes_ += listed.listing.header_bytes;
  }

  // Every tensor of the shards, which are in `folder`. The index picks among those of one name.
  Checkpoint MergeShards(const std::string& path, const fs::path& folder, const Shards& shards,
                         const ShardIndex& index) {
    checkpoint_.path = path;
    for (const std::string& file : shards.present) MergeShard(folder, file, index);
    std::map<std::string_view, std::size_t> absent;
    for (const std::string& file : shards.absent) {
      absent[file] = checkpoint_.files.size();
      checkpoint_.files.emplace_back(folder / file);
    }
    for (const auto& [name, file] : index) {
      if (const auto found = absent.find(file); found != absent.end()) {
        merged_.emplace(name, StoredTensor{{name}, found->second});
      } else if (!merged_.contains(name)) {
        Refuse(kInvalidArgument, "the index puts tensor ", Quote(name), " in ", Quote(file),
               ", which lacks it. Take the index and the shards from one revision of the model.");
      }
    }
    checkpoint_.tensors.reserve(merged_.size());
    while (!merged_.empty()) Append(std::move(merged_.extract(merged_.begin()).mapped()));
    return std::move(checkpoint_);
  }

  void MergeShard(const fs::path& folder, const std::string& file, const ShardIndex& index) {
    ListedFile listed(folder / file, format_);
    if (const auto split = listed.listing.split; split && WithNumbers(file, *split) != file) {
      Refuse(kInvalidArgument, Quote(file), " says that it is shard ", split->number, " of ",
             split->count, ". Give the shards the names that they came with.");
    }
    for (ListedTensor& tensor : listed.listing.tensors) {
      const auto entry = index.find(tensor.name);
      if (entry != index.end() && entry->second != file) continue;
      const auto [other, is_new] = merged_.try_emplace(tensor.name);
      if (is_new) {
        other->second = {std::move(tensor), checkpoint_.files.size()};
        continue;
      }
      const fs::path other_path = checkpoint_.files[other->second.file].path();
      Refuse(kInvalidArgument, "tensor ", Quote(other->first), " is in both ",
             Quote(other_path.lexically_relative(folder).native()), " and ", Quote(file),
             ". Name the right one in the weight_map of an index.");
    }
    AddFile(std::move(listed));
    if (header_bytes_ > kMaxShardedHeaderBytes || checkpoint_.metadata.size() > kMaxTensors ||
        merged_.size() > kMaxTensors) {
      Refuse(kOutOfRange, "all its shards together may have ", kMaxShardedHeaderBytes,
             " bytes of headers, ", kMaxTensors, " tensors and as many metadata entries.");
    }
  }

  const Format& format_;
  const OpenOptions& options_;
  Checkpoint checkpoint_;
  std::map<std::string, StoredTensor> merged_;
  std::size_t header_bytes_ = 0;
};

}  // namespace

Checkpoint OpenCheckpoint(const std::string& path, const Format& format,
                          const OpenOptions& options) {
  const std::string start = StrCat("Cannot load ", Quote(path));
  if (path.empty() || path.find('\0') != std::string::npos) {
    Fail(kInvalidArgument, start, ": it is not a path.");
  }
  // The files are opened again later, perhaps from another working directory.
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (error) FailWithErrno(error.value(), start);
  std::optional<Checkpoint> state =
      options.variant.empty() ? OpenState(absolute, options) : std::nullopt;
  if (state) {
    MarkQuantised(*state);
    return *std::move(state);
  }
  const bool is_folder = fs::is_directory(absolute, error);
  if (error == std::errc::no_such_file_or_directory) {
    if (const std::string hint = ModelPathHint(path); !hint.empty()) {
      FailWithErrno(ENOENT, start, hint);
    }
  }
  if (!is_folder && !error && !options.variant.empty() &&
      !NamesVariant(absolute.filename().native(), options.variant)) {
    Fail(kInvalidArgument, start, ": it is a file, and not named as the variant ",
         Quote(options.variant), ". Give its folder, or no variant.");
  }
  Opener opener(format, options);
  Checkpoint checkpoint =
      is_folder ? opener.OpenFolder(absolute) : opener.OpenFileOrIndex(absolute);
  MarkQuantised(checkpoint);
  return checkpoint;
}

}  // namespace paddle_lite::io
