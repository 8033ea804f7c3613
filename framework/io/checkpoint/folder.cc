#include "framework/io/checkpoint/folder.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "framework/io/checkpoint/file_name.h"
#include "platform/base/fail.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;

// The stem that model hubs use. It wins over any other in a folder.
constexpr std::string_view kUsualStem = "model";

// What could be loaded: an index, a whole file, or the shards of one stem and count.
struct Candidate {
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

struct Listing {
  std::vector<Candidate> candidates;
  FileNames other_formats;
  FileNames folders;
  std::error_code error;
};

bool IsOtherFormat(std::string_view name) {
  constexpr std::array kEndings = {".bin",  ".pt", ".pth",     ".ckpt",    ".gguf",
                                   ".onnx", ".h5", ".msgpack", ".pdparams"};
  return std::any_of(kEndings.begin(), kEndings.end(),
                     [&](const char* ending) { return name.ends_with(ending); });
}

Listing TryToList(const fs::path& folder) {
  Listing listing;
  std::map<std::pair<std::string, std::uint64_t>, Candidate> sets;
  for (fs::directory_iterator entry(folder, listing.error), end; !listing.error && entry != end;
       entry.increment(listing.error)) {
    const std::string file = entry->path().filename();
    if (file.starts_with('.')) continue;  // macOS leaves a "._" twin beside each file.
    const std::optional<FileName> name = ParseFileName(file);
    if (std::error_code ignored; entry->is_directory(ignored)) {
      listing.folders.insert(file);
    } else if (!name) {
      if (IsOtherFormat(ToLower(file))) listing.other_formats.insert(file);
    } else if (name->kind != FileName::kShard) {
      listing.candidates.push_back({*name, {file}});
    } else {
      Candidate& set = sets.try_emplace({name->stem, name->count}, Candidate{*name}).first->second;
      set.files.insert(file);
      set.numbers.insert(name->number);
    }
  }
  for (auto& [key, set] : sets) listing.candidates.push_back(std::move(set));
  return listing;
}

Listing List(const fs::path& folder) {
  Listing listing = TryToList(folder);
  if (listing.error) {
    FailWithErrno(listing.error.value(), StrCat("Cannot list ", Quote(folder.native())));
  }
  return listing;
}

bool Overlap(const FileNames& few, const FileNames& many) {
  return std::ranges::any_of(few, [&](const std::string& file) { return many.contains(file); });
}

// Leaves out what the names alone rank lower: a variant beside its plain checkpoint, shards beside
// their index, and all else beside the usual stem.
std::vector<Candidate> BestByName(std::vector<Candidate> candidates) {
  FileNames stems;
  FileNames indexed_stems;
  for (const Candidate& candidate : candidates) {
    stems.insert(candidate.name.stem);
    if (candidate.name.kind == FileName::kIndex) indexed_stems.insert(candidate.name.stem);
  }
  std::erase_if(candidates, [&](const Candidate& candidate) {
    const FileName& name = candidate.name;
    const std::optional<std::string_view> plain = PlainStem(name.stem);
    return (plain && stems.contains(*plain)) ||
           (name.kind == FileName::kShard && indexed_stems.contains(name.stem)) ||
           (name.stem != kUsualStem && stems.contains(kUsualStem));
  });
  return candidates;
}

[[noreturn]] void FailAsEmpty(const std::string& start, const Listing& found) {
  if (!found.other_formats.empty()) {
    Fail(ErrorCode::kNotFound, start, "no safetensors file, only other formats (",
         QuoteAll(found.other_formats),
         "). Download the model's safetensors files, or convert it.");
  }
  Fail(ErrorCode::kNotFound, start, "no *.safetensors file and no *.safetensors.index.json.",
       found.folders.empty()
           ? std::string()
           : StrCat(" If the model is in a subfolder (", QuoteAll(found.folders), "), give that."));
}

[[noreturn]] void FailAsMissing(const fs::path& index, const std::string& shard,
                                const FileNames& named, const Listing& found) {
  const std::string start =
      StrCat("Cannot load ", Quote(index.native()), ": its shard ", Quote(shard), " is missing");
  FileNames stems;
  for (const std::string& file : {index.filename().string(), shard}) {
    if (const std::optional<FileName> name = ParseFileName(file)) stems.insert(name->stem);
  }
  for (const Candidate& other : found.candidates) {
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

FileNames FindCheckpoint(const fs::path& folder,
                         FunctionRef<FileNames(const std::string& index)> files_of) {
  const Listing found = List(folder);
  std::vector<Candidate> best = BestByName(found.candidates);
  // Shards may have any names, and then only their index tells them from whole checkpoints.
  const auto is_index = [](const Candidate& one) { return one.name.kind == FileName::kIndex; };
  for (const Candidate& index : found.candidates) {
    if (!is_index(index) || best.size() < 2 || std::ranges::count_if(best, is_index) > 1) continue;
    const FileNames shards = files_of(*index.files.begin());
    // An index that has none of its shards is no rival of its stem's file, but an error of its own.
    const bool orphan = std::ranges::none_of(
        found.candidates, [&](const Candidate& one) { return Overlap(one.files, shards); });
    std::erase_if(best, [&](const Candidate& one) {
      return !is_index(one) &&
             (Overlap(one.files, shards) || (orphan && one.name.stem == index.name.stem));
    });
  }

  const std::string start = StrCat("Cannot load ", Quote(folder.native()), ": the folder has ");
  if (best.empty()) FailAsEmpty(start, found);
  if (best.size() > 1) {
    FileNames firsts;
    for (const Candidate& candidate : best) firsts.insert(*candidate.files.begin());
    const auto is_set = [](const Candidate& one) { return one.name.count > 1; };
    // A shard's path would load that shard alone.
    Fail(ErrorCode::kInvalidArgument, start, "several checkpoints (", QuoteAll(firsts), "). ",
         std::ranges::any_of(best, is_set) ? "Move the one to load into a folder of its own."
                                           : "Give the path of the one to load.");
  }
  const Candidate& only = best.front();
  if (const std::optional<std::uint64_t> missing = only.FirstMissing()) {
    Fail(ErrorCode::kNotFound, start, "shards (", QuoteAll(only.files),
         ") but no index, and shard ", *missing, " of ", only.name.count,
         " is missing. Download the rest, or give one shard's path to load it alone.");
  }
  return only.files;
}

FileNames FindShards(const fs::path& path, FileNames named) {
  const fs::path folder = path.parent_path();
  const Listing found = TryToList(folder);  // A folder may let its files be read, but not listed.
  for (const std::string& shard : named) {
    if (std::error_code error; !fs::exists(folder / shard, error) && !error) {
      FailAsMissing(path, shard, named, found);
    }
  }
  for (const Candidate& set : found.candidates) {
    if (Overlap(set.files, named)) named.insert(set.files.begin(), set.files.end());
  }
  return named;
}

bool HasSafetensors(const fs::path& folder) { return !List(folder).candidates.empty(); }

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
