#include "framework/io/checkpoint/folder.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "framework/io/checkpoint/file_name.h"
#include "framework/io/formats/other_formats.h"
#include "framework/io/formats/safetensors/format.h"
#include "framework/io/state/names.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;

// A stem that model hubs use. It wins over any other in a folder.
bool HasUsualStem(const FileName& name) {
  constexpr std::array kBeforeSafetensors = {"pytorch_model", "diffusion_pytorch_model",
                                             "model_state"};
  return name.stem == "model" || (name.extension != ".safetensors" &&
                                  std::ranges::count(kBeforeSafetensors, name.stem) > 0);
}

// What transformers' Trainer saves beside a model, with the same extensions.
bool IsTrainersFile(const FileName& name) {
  constexpr std::array kStems = {"training_args", "optimizer", "scheduler", "scaler"};
  return name.extension != ".safetensors" &&
         (std::ranges::count(kStems, name.stem) > 0 || name.stem.starts_with("rng_state"));
}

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

std::vector<CheckpointCandidate> CandidatesAmong(const FileNames& files, Extensions extensions) {
  std::vector<CheckpointCandidate> candidates;
  std::map<std::tuple<std::string, std::string_view, std::uint64_t>, CheckpointCandidate> sets;
  for (const std::string& file : files) {
    const std::optional<FileName> name = ParseFileName(file, extensions);
    if (!name || IsTrainersFile(*name)) continue;
    if (name->kind != FileName::kShard) {
      candidates.push_back({*name, {file}});
      continue;
    }
    CheckpointCandidate& set =
        sets.try_emplace({name->stem, name->extension, name->count}, CheckpointCandidate{*name})
            .first->second;
    set.files.insert(file);
    set.numbers.insert(name->number);
  }
  for (auto& [key, set] : sets) candidates.push_back(std::move(set));
  return candidates;
}

// With a variant, only its files count, and their stems lose its name.
std::vector<CheckpointCandidate> CandidatesOfVariant(const FileNames& files, Extensions extensions,
                                                     std::string_view variant) {
  std::vector<CheckpointCandidate> all = CandidatesAmong(files, extensions);
  if (variant.empty()) return all;
  std::vector<CheckpointCandidate> named;
  for (CheckpointCandidate& candidate : all) {
    const std::optional<std::string_view> stem = StemWithout(candidate.name.stem, variant);
    if (!stem) continue;
    candidate.name.stem.resize(stem->size());
    named.push_back(std::move(candidate));
  }
  return named;
}

// Those of the first extensions that have any. But variants that nobody asked for, and indexes that
// were downloaded without their shards, give way to a model of the usual name.
std::vector<CheckpointCandidate> PreferredCandidates(const FileNames& files, const Format& format,
                                                     std::string_view variant = {}) {
  const auto has_plain_weights = [](const CheckpointCandidate& one) {
    return one.name.kind != FileName::kIndex && !PlainStem(one.name.stem);
  };
  const auto has_usual_weights = [&](const CheckpointCandidate& one) {
    return has_plain_weights(one) && HasUsualStem(one.name);
  };
  std::vector<CheckpointCandidate> preferred;
  for (const Extensions extensions : format.extensions) {
    std::vector<CheckpointCandidate> next = CandidatesOfVariant(files, extensions, variant);
    if (preferred.empty() || std::ranges::any_of(next, has_usual_weights))
      preferred = std::move(next);
    if (std::ranges::any_of(preferred, has_plain_weights)) break;
  }
  return preferred;
}

// The set that has the extension of `file`, or else the first.
Extensions ExtensionsLike(std::string_view file, const Format& format) {
  for (const Extensions extensions : format.extensions) {
    if (ParseFileName(file, extensions)) return extensions;
  }
  return format.extensions.front();
}

bool Exists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) || error;  // Opening it will say what the error is.
}

bool Overlap(const FileNames& few, const FileNames& many) {
  return std::ranges::any_of(few, [&](const std::string& file) { return many.contains(file); });
}

// Leaves out what the names alone rank lower: a variant beside its plain checkpoint, shards beside
// their index, and all else beside the usual stem.
std::vector<CheckpointCandidate> BestByName(std::vector<CheckpointCandidate> candidates) {
  FileNames stems;
  std::set<std::pair<std::string, std::string_view>> indexed;
  bool has_usual_stem = false;
  for (const CheckpointCandidate& candidate : candidates) {
    stems.insert(candidate.name.stem);
    if (candidate.name.kind == FileName::kIndex) {
      indexed.emplace(candidate.name.stem, candidate.name.extension);
    }
    has_usual_stem = has_usual_stem || HasUsualStem(candidate.name);
  }
  std::erase_if(candidates, [&](const CheckpointCandidate& candidate) {
    const FileName& name = candidate.name;
    const std::optional<std::string_view> plain = PlainStem(name.stem);
    return (plain && stems.contains(*plain)) ||
           (name.kind == FileName::kShard && indexed.contains({name.stem, name.extension})) ||
           (has_usual_stem && !HasUsualStem(name));
  });
  return candidates;
}

// "*.bin, *.pt"
std::string PatternsOf(const Format& format) {
  std::string patterns;
  for (const Extensions extensions : format.extensions) {
    for (const std::string_view extension : extensions) {
      patterns += StrCat(patterns.empty() ? "*" : ", *", extension);
    }
  }
  return patterns;
}

[[noreturn]] void FailAsEmpty(const std::string& start, const FolderEntries& found,
                              const Format& format, std::string_view variant) {
  FileNames models;
  for (const std::string& file : found.files) {
    if (HasModelExtension(ToLower(file))) models.insert(file);
  }
  if (!PreferredCandidates(found.files, format).empty()) {
    Fail(ErrorCode::kNotFound, start, "no variant ", Quote(variant), ", only ", QuoteAll(models),
         ".");
  }
  if (!models.empty()) {
    Fail(ErrorCode::kNotFound, start, "no ", format.name,
         " file, only other formats or a trainer's ", "state (", QuoteAll(models),
         "). Give one file's path to LoadCheckpoint, which reads it ",
         "or says how to convert it, or download the model's safetensors files.");
  }
  Fail(ErrorCode::kNotFound, start, "no ", PatternsOf(format), " file and no *",
       format.usual_extension(), ".index.json.",
       found.folders.empty()
           ? std::string()
           : StrCat(" If the model is in a subfolder (", QuoteAll(found.folders), "), give that."));
}

[[noreturn]] void FailAsMissing(const fs::path& index, const std::string& shard,
                                const FileNames& named,
                                const std::vector<CheckpointCandidate>& candidates,
                                Extensions extensions) {
  const std::string start =
      StrCat("Cannot load ", Quote(index.native()), ": its shard ", Quote(shard), " is missing");
  FileNames stems;
  for (const std::string& file : {index.filename().string(), shard}) {
    if (const std::optional<FileName> name = ParseFileName(file, extensions))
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

Shards FindCheckpoint(const fs::path& folder, const Format& format,
                      const CheckpointOptions& options,
                      FunctionRef<FileNames(const std::string& index)> files_of) {
  const FolderEntries found = List(folder);
  const std::vector<CheckpointCandidate> candidates =
      PreferredCandidates(found.files, format, options.variant);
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
  if (best.empty()) FailAsEmpty(start, found, format, options.variant);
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
  const std::optional<std::uint64_t> missing = only.FirstMissing();
  if (!missing) return {only.files};
  if (options.allow_missing_shards) {
    return {only.files, {*WithNumbers(*only.files.begin(), {*missing, only.name.count})}};
  }
  Fail(ErrorCode::kNotFound, start, "shards (", QuoteAll(only.files), ") but no index, and shard ",
       *missing, " of ", only.name.count, " is missing. Download the rest",
       only.name.extension == ".gguf" ? "." : ", or give one shard's path to load it alone.");
}

Shards FindShards(const fs::path& path, const FileNames& named, const Format& format,
                  const CheckpointOptions& options) {
  const fs::path folder = path.parent_path();
  // A folder may let its files be read, but not listed.
  const FileNames files = TryToList(folder).files;
  const Extensions extensions = ExtensionsLike(path.filename().native(), format);
  const std::vector<CheckpointCandidate> candidates = CandidatesAmong(files, extensions);
  Shards shards;
  for (const std::string& shard : named) {
    if (Exists(folder / shard)) {
      shards.present.insert(shard);
    } else if (options.allow_missing_shards) {
      shards.absent.insert(shard);
    } else {
      FailAsMissing(path, shard, named, candidates, extensions);
    }
  }
  for (const CheckpointCandidate& set : candidates) {
    if (Overlap(set.files, named)) shards.present.insert(set.files.begin(), set.files.end());
  }
  // A link that leads nowhere is listed all the same.
  for (const std::string& shard : shards.absent) shards.present.erase(shard);
  return shards;
}

Shards FindSplit(const fs::path& path, FileSplit split, const CheckpointOptions& options) {
  const std::string name = path.filename();
  const std::string start = StrCat("Cannot load ", Quote(path.native()), ": it is shard ",
                                   split.number, " of ", split.count);
  if (split.number > split.count || WithNumbers(name, split) != name) {
    Fail(ErrorCode::kInvalidArgument, start, ", but its name does not say so, and so does not ",
         "lead to the others. Give the shards the names that they came with.");
  }
  Shards shards;
  for (std::uint64_t number = 1; number <= split.count; ++number) {
    const std::string shard = *WithNumbers(name, {number, split.count});
    if (Exists(path.parent_path() / shard)) {
      shards.present.insert(shard);
    } else if (!options.allow_missing_shards) {
      Fail(ErrorCode::kNotFound, start, ", and ", Quote(shard),
           " is missing. Download it into the same folder.");
    } else if (shards.absent.empty()) {
      shards.absent.insert(shard);
    }
  }
  return shards;
}

FileNames FindRankShards(const fs::path& folder) {
  FileNames shards;
  for (const std::string& file : List(folder).files) {
    if (IsRankShardName(file)) {
      shards.insert(file);
    } else if (ParseFileName(file, kSafetensors.extensions.front())) {
      return {};
    }
  }
  return shards;
}

bool HasCheckpointFiles(const fs::path& folder, const Format& format) {
  return !PreferredCandidates(List(folder).files, format).empty();
}

FileNames ListSubfolders(const fs::path& folder) { return List(folder).folders; }

std::string QuoteAll(const FileNames& names) {
  constexpr std::size_t kMostShown = 5;
  return ListFirst(kMostShown, names, Quote);
}

}  // namespace paddle_lite::io
