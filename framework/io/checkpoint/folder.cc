#include "framework/io/checkpoint/folder.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "framework/io/checkpoint/file_name.h"
#include "framework/io/formats/other_formats.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;

// The stem that model hubs use. It wins over any other in a folder.
constexpr std::string_view kUsualStem = "model";

// What could be loaded: an index, a whole file, or the shards of one stem and count.
struct CheckpointCandidate {
  FileName name = {};  // Of its first file.
  FileNames files = {};
  std::set<std::uint64_t> numbers = {};

  // Some sets also have a shard 0.
  std::optional<std::uint64_t> FirstMissing() const {
    for (std::uint64_t number = 1; number <= name.count; ++number) {
      if (!numbers.contains(number)) return number;
    }
    return std::nullopt;
  }
};

// Leaves out hidden entries: macOS puts one that starts with "._" beside each file.
struct FolderEntries {
  FileNames files;
  FileNames folders;
  std::error_code error;
};

FolderEntries TryToList(const fs::path& folder) {
  FolderEntries entries;
  for (fs::directory_iterator entry(folder, entries.error), end; !entries.error && entry != end;
       entry.increment(entries.error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    std::error_code ignored;
    FileNames& kind = entry->is_directory(ignored) ? entries.folders : entries.files;
    kind.insert(name);
  }
  return entries;
}

FolderEntries List(const fs::path& folder) {
  FolderEntries entries = TryToList(folder);
  if (entries.error) {
    FailWithErrno(entries.error.value(), StrCat("Cannot list ", Quote(folder.native())));
  }
  return entries;
}

std::vector<CheckpointCandidate> CandidatesAmong(const FileNames& files, const Format& format) {
  std::vector<CheckpointCandidate> candidates;
  std::map<std::pair<std::string, std::uint64_t>, CheckpointCandidate> sets;
  for (const std::string& file : files) {
    const std::optional<FileName> name = ParseFileName(file, format.extension);
    if (!name) continue;
    if (name->kind != FileName::kShard) {
      candidates.push_back({*name, {file}});
      continue;
    }
    CheckpointCandidate& set =
        sets.try_emplace({name->stem, name->count}, CheckpointCandidate{*name}).first->second;
    set.files.insert(file);
    set.numbers.insert(name->number);
  }
  for (auto& [key, set] : sets) candidates.push_back(std::move(set));
  return candidates;
}

bool Overlap(const FileNames& few, const FileNames& many) {
  return std::ranges::any_of(few, [&](const std::string& file) { return many.contains(file); });
}

// Leaves out what the names alone rank lower: a variant beside its plain checkpoint, shards beside
// their index, and all else beside the usual stem.
std::vector<CheckpointCandidate> BestByName(std::vector<CheckpointCandidate> candidates) {
  FileNames stems;
  FileNames indexed_stems;
  for (const CheckpointCandidate& candidate : candidates) {
    stems.insert(candidate.name.stem);
    if (candidate.name.kind == FileName::kIndex) indexed_stems.insert(candidate.name.stem);
  }
  std::erase_if(candidates, [&](const CheckpointCandidate& candidate) {
    const FileName& name = candidate.name;
    const std::optional<std::string_view> plain = PlainStem(name.stem);
    return (plain && stems.contains(*plain)) ||
           (name.kind == FileName::kShard && indexed_stems.contains(name.stem)) ||
           (name.stem != kUsualStem && stems.contains(kUsualStem));
  });
  return candidates;
}

[[noreturn]] void FailAsEmpty(const std::string& start, const FolderEntries& found,
                              const Format& format) {
  FileNames others;
  for (const std::string& file : found.files) {
    if (HasModelExtension(ToLower(file))) others.insert(file);
  }
  if (!others.empty()) {
    Fail(ErrorCode::kNotFound, start, "no ", format.name, " file, only other formats (",
         QuoteAll(others), "). Download the model's ", format.name, " files, or convert it.");
  }
  Fail(ErrorCode::kNotFound, start, "no *", format.extension, " file and no *", format.extension,
       ".index.json.",
       found.folders.empty()
           ? std::string()
           : StrCat(" If the model is in a subfolder (", QuoteAll(found.folders), "), give that."));
}

[[noreturn]] void FailAsMissing(const fs::path& index, const std::string& shard,
                                const FileNames& named,
                                const std::vector<CheckpointCandidate>& candidates,
                                const Format& format) {
  const std::string start =
      StrCat("Cannot load ", Quote(index.native()), ": its shard ", Quote(shard), " is missing");
  FileNames stems;
  for (const std::string& file : {index.filename().string(), shard}) {
    if (const std::optional<FileName> name = ParseFileName(file, format.extension))
      stems.insert(name->stem);
  }
  for (const CheckpointCandidate& other : candidates) {
    if (other.name.kind == FileName::kIndex || !stems.contains(other.name.stem) ||
        other.FirstMissing() || Overlap(other.files, named)) {
      continue;
    }
    Fail(ErrorCode::kNotFound, start, ", and the folder has a complete checkpoint (",
         QuoteAll(other.files), "), so the index is another build's. Remove the index and give ",
         "the folder, or fetch the index that belongs to these files.");
  }
  Fail(ErrorCode::kNotFound, start, ". Download it into the same folder.");
}

}  // namespace

FileNames FindCheckpoint(const fs::path& folder, const Format& format,
                         FunctionRef<FileNames(const std::string& index)> files_of) {
  const FolderEntries found = List(folder);
  const std::vector<CheckpointCandidate> candidates = CandidatesAmong(found.files, format);
  std::vector<CheckpointCandidate> best = BestByName(candidates);
  // Shards may have any names, and then only their index tells them from whole checkpoints.
  const auto is_index = [](const CheckpointCandidate& one) {
    return one.name.kind == FileName::kIndex;
  };
  for (const CheckpointCandidate& index : candidates) {
    if (!is_index(index) || best.size() < 2 || std::ranges::count_if(best, is_index) > 1) continue;
    const FileNames shards = files_of(*index.files.begin());
    // An index that has none of its shards is no rival of its stem's file, but an error of its own.
    const bool lacks_shards = std::ranges::none_of(
        candidates, [&](const CheckpointCandidate& one) { return Overlap(one.files, shards); });
    std::erase_if(best, [&](const CheckpointCandidate& one) {
      return !is_index(one) &&
             (Overlap(one.files, shards) || (lacks_shards && one.name.stem == index.name.stem));
    });
  }

  const std::string start = StrCat("Cannot load ", Quote(folder.native()), ": the folder has ");
  if (best.empty()) FailAsEmpty(start, found, format);
  if (best.size() > 1) {
    FileNames firsts;
    for (const CheckpointCandidate& candidate : best) firsts.insert(*candidate.files.begin());
    const auto is_set = [](const CheckpointCandidate& one) { return one.name.count > 1; };
    // A shard's path would load that shard alone.
    Fail(ErrorCode::kInvalidArgument, start, "several checkpoints (", QuoteAll(firsts), "). ",
         std::ranges::any_of(best, is_set) ? "Move the one to load into a folder of its own."
                                           : "Give the path of the one to load.");
  }
  const CheckpointCandidate& only = best.front();
  if (const std::optional<std::uint64_t> missing = only.FirstMissing()) {
    Fail(ErrorCode::kNotFound, start, "shards (", QuoteAll(only.files),
         ") but no index, and shard ", *missing, " of ", only.name.count,
         " is missing. Download the rest, or give one shard's path to load it alone.");
  }
  return only.files;
}

FileNames FindShards(const fs::path& path, FileNames named, const Format& format) {
  const fs::path folder = path.parent_path();
  // A folder may let its files be read, but not listed.
  const std::vector<CheckpointCandidate> candidates =
      CandidatesAmong(TryToList(folder).files, format);
  for (const std::string& shard : named) {
    if (std::error_code error; !fs::exists(folder / shard, error) && !error) {
      FailAsMissing(path, shard, named, candidates, format);
    }
  }
  for (const CheckpointCandidate& set : candidates) {
    if (Overlap(set.files, named)) named.insert(set.files.begin(), set.files.end());
  }
  return named;
}

bool HasCheckpointFiles(const fs::path& folder, const Format& format) {
  return !CandidatesAmong(List(folder).files, format).empty();
}

FileNames ListSubfolders(const fs::path& folder) { return List(folder).folders; }

std::string QuoteAll(const FileNames& names) {
  constexpr std::size_t kMostShown = 5;
  std::string text;
  std::size_t shown = 0;
  for (const std::string& name : names) {
    if (shown == kMostShown) return StrCat(text, " and ", names.size() - shown, " more");
    text += StrCat(shown++ == 0 ? "" : ", ", Quote(name));
  }
  return text;
}

}  // namespace paddle_lite::io
