#include "framework/training/saving/layout.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "framework/tensor/internal.h"

namespace paddle_lite::saving {
namespace {

using enum ErrorCode;

// What a part costs beside its bytes, so that tiny ones are spread too.
constexpr std::size_t kCostOfAPart = 4 * kKiB;

constexpr std::string_view kCopiesSuffix = "@copies";
// The rest of a manifest is for quoting, the tensors and the checksums.
constexpr std::size_t kMostMetadataBytes = io::kMaxManifestBytes / 4;

template <typename... Words>
[[noreturn]] void Refuse(const std::string& name, const Words&... words) {
  Fail(kInvalidArgument, "tensor ", Quote(name), " ", words...);
}

io::TensorBox WholeOf(const Shape& dims) {
  return {std::vector<std::int64_t>(dims.size(), 0), dims};
}

bool ComesBefore(const io::TensorBox& a, const io::TensorBox& b) {
  if (a.offsets != b.offsets) return std::ranges::lexicographical_compare(a.offsets, b.offsets);
  return std::ranges::lexicographical_compare(a.dims, b.dims);
}

std::string DescribeBox(int rank, const io::TensorBox& box) {
  return StrCat("rank ", rank, "'s part of ", box.dims, " at ", box.offsets);
}

std::string DescribeTensor(int rank, const PartInfo& part) {
  return StrCat(part.per_rank ? "per_rank " : "", part.dtype, " ", part.dims, " on rank ", rank);
}

}  // namespace

Layout::Layout(const std::vector<RankParts>& ranks, bool compare)
    : size_(static_cast<int>(ranks.size())) {
  std::map<std::string_view, std::vector<Holder>> by_name;
  for (int rank = 0; rank < size_; ++rank) {
    for (std::size_t i = 0; i < ranks[rank].parts.size(); ++i) {
      const PartInfo& part = ranks[rank].parts[i];
      by_name[part.name].push_back({rank, i, part.view, part.box});
    }
  }
  for (const auto& [name, holders] : by_name) {
    AddTensor(std::string(name), holders, ranks, compare);
  }
  MergeMetadata(ranks);
  CheckLimits();
}

// Leaves out the empty parts.
std::vector<Layout::Replicas> Layout::PiecesOf(const Entry& entry) {
  std::vector<Replicas> pieces;
  for (const Holder& holder : entry.holders) {
    if (holder.box.empty()) continue;
    if (!pieces.empty() && pieces.back().front().box == holder.box) {
      pieces.back() = {pieces.back().data(), &holder + 1};
    } else {
      pieces.emplace_back(&holder, 1);
    }
  }
  return pieces;
}

void Layout::AddTensor(const std::string& name, const std::vector<Holder>& holders,
                       const std::vector<RankParts>& ranks, bool compare) {
  const PartInfo& first = ranks[holders.front().rank].parts[holders.front().part];
  std::map<std::pair<DType, std::vector<std::int64_t>>, Entry> by_type;
  for (const Holder& holder : holders) {
    const PartInfo& part = ranks[holder.rank].parts[holder.part];
    const auto [entry, is_new] = by_type.try_emplace(
        {part.dtype, {part.dims.begin(), part.dims.end()}}, Entry{part.dtype, part.dims, {}});
    entry->second.holders.push_back(holder);
    if (part.per_rank == first.per_rank && (by_type.size() == 1 || first.per_rank || compare)) {
      continue;
    }
    Refuse(name, "is ", DescribeTensor(holders.front().rank, first), ", but ",
           DescribeTensor(holder.rank, part),
           ". Give a part the whole tensor's dims, or mark it per_rank on every rank.");
  }
  for (auto& [type, entry] : by_type) {
    std::ranges::stable_sort(entry.holders, ComesBefore, &Holder::box);
    CheckCoverage(name, entry);
    if (first.per_rank || by_type.size() > 1) {
      AddEachCopy(name, entry);
      continue;
    }
    const auto has_several = [](Replicas replicas) { return replicas.size() > 1; };
    if (compare && std::ranges::any_of(PiecesOf(entry), has_several)) needs_checksums_ = true;
    Insert(name, std::move(entry));
  }
}

void Layout::CheckCoverage(const std::string& name, const Entry& entry) {
  const std::vector<Replicas> pieces = PiecesOf(entry);
  std::vector<io::TensorBox> boxes;
  for (const Replicas replicas : pieces) {
    boxes.push_back(replicas.front().box);
    const auto twice = std::ranges::adjacent_find(replicas, {}, &Holder::rank);
    if (twice != replicas.end())
      Refuse(name, "has ", DescribeBox(twice->rank, twice->box), " twice.");
  }
  std::optional<io::CoverageFault> fault;
  try {
    fault = io::FindCoverageFault(entry.dims, boxes);
  } catch (const Error& error) {
    FailBecause(error, "tensor ", Quote(name), " ", error.what());
  }
  if (!fault) return;
  if (fault->boxes.empty()) {
    Refuse(name, "of shape ", entry.dims, " has a gap: no rank's part has element ", fault->element,
           ". Check the offsets, and that the group has all the ranks.");
  }
  const Holder& one = pieces[fault->boxes[0]].front();
  const Holder& other = pieces[fault->boxes[1]].front();
  Refuse(name, "has parts that overlap: ", DescribeBox(one.rank, one.box), " and ",
         DescribeBox(other.rank, other.box), ". Only the very same box may be given twice.");
}

// The first replica of every box makes one whole copy, the second of each another, and so on.
void Layout::AddEachCopy(const std::string& name, const Entry& entry) {
  const std::vector<Replicas> pieces = PiecesOf(entry);
  const std::size_t count = pieces.empty() ? entry.holders.size() : pieces.front().size();
  std::vector<Entry> copies(count, {entry.dtype, entry.dims, {}});
  std::map<int, std::size_t> copy_of_rank;
  const auto add = [&](Replicas replicas) {
    for (std::size_t i = 0; i < replicas.size(); ++i) {
      if (replicas.size() != count ||
          copy_of_rank.emplace(replicas[i].rank, i).first->second != i) {
        Refuse(name, "differs between ranks, whose parts do not make whole copies of it. Give ",
               "each copy a name of its own.");
      }
      copies[i].holders.push_back(replicas[i]);
    }
  };
  if (pieces.empty()) add(entry.holders);
  for (const Replicas replicas : pieces) add(replicas);

  std::vector<int> lowest_ranks;
  for (Entry& copy : copies) {
    lowest_ranks.push_back(std::ranges::min(copy.holders, {}, &Holder::rank).rank);
    Insert(io::NameOnRank(name, lowest_ranks.back()), std::move(copy));
  }
  if (copy_of_rank.size() == count && entry.holders.size() == count) return;
  if (const std::string key = StrCat(name, kCopiesSuffix); metadata_.contains(key)) {
    Refuse(name, "has copies that differ, whose owners are stored under the metadata key ",
           Quote(key), ". Rename your own entry with that key.");
  }
  std::vector<int>& owners = copy_owners_.try_emplace(name, size_, -1).first->second;
  // A rank whose parts are empty is in no copy, and any serves it.
  for (const Holder& holder : entry.holders) {
    owners[holder.rank] = lowest_ranks[copy_of_rank[holder.rank]];
  }
}

void Layout::Insert(const std::string& name, Entry entry) {
  if (entries_.emplace(name, std::move(entry)).second) return;
  Refuse(name, "has the name under which another is stored for that rank. Rename one of them.");
}

void Layout::MergeMetadata(const std::vector<RankParts>& ranks) {
  std::set<std::string> disputed;
  for (const RankParts& rank : ranks) {
    for (const auto& [key, value] : rank.metadata) {
      if (metadata_.try_emplace(key, value).first->second != value) disputed.insert(key);
    }
  }
  for (const std::string& key : disputed) metadata_.erase(key);
  for (int rank = 0; rank < size_; ++rank) {
    for (const auto& [key, value] : ranks[rank].metadata) {
      if (!disputed.contains(key) || metadata_.emplace(io::NameOnRank(key, rank), value).second) {
        continue;
      }
      Fail(kInvalidArgument, "the metadata ", Quote(io::NameOnRank(key, rank)),
           " has the name under which another is stored for that rank. Rename one of them.");
    }
  }
}

void Layout::CheckLimits() const {
  std::size_t metadata_bytes = 0;
  for (const auto& [key, value] : metadata_) metadata_bytes += key.size() + value.size();
  if (metadata_bytes > kMostMetadataBytes) {
    Fail(kOutOfRange, "all ranks' metadata takes ", metadata_bytes, " bytes, and may take ",
         kMostMetadataBytes, ". Store the large values as tensors.");
  }
  std::size_t pieces = 0;
  for (const auto& [name, entry] : entries_) {
    pieces += std::max<std::size_t>(1, PiecesOf(entry).size());
  }
  if (pieces > io::kMaxStatePieces ||
      std::max(entries_.size(), metadata_.size()) > io::kMaxTensors) {
    Fail(kOutOfRange, "a state may have ", io::kMaxStatePieces, " pieces of ", io::kMaxTensors,
         " tensors and as many metadata entries, and this has ", pieces, ", ", entries_.size(),
         " and ", metadata_.size(), ".");
  }
}

std::vector<std::size_t> Layout::ReplicasOf(int rank) const {
  std::vector<std::size_t> parts;
  for (const auto& [name, entry] : entries_) {
    for (const Replicas replicas : PiecesOf(entry)) {
      const auto own = std::ranges::find(replicas, rank, &Holder::rank);
      if (replicas.size() > 1 && own != replicas.end()) parts.push_back(own->part);
    }
  }
  return parts;
}

void Layout::Separate(const std::vector<std::vector<std::uint64_t>>& checksums) {
  const auto differ = [&](const Holder& a, const Holder& b) {
    return checksums[a.rank][a.part] != checksums[b.rank][b.part];
  };
  const auto are_unequal = [&](Replicas replicas) {
    return std::ranges::adjacent_find(replicas, differ) != replicas.end();
  };
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (std::ranges::any_of(PiecesOf(entry), are_unequal)) names.push_back(name);
  }
  for (const std::string& name : names) {
    AddEachCopy(name, entries_.extract(name).mapped());
  }
  needs_checksums_ = false;
  CheckLimits();
}

// Pieces that only one rank has come first. Then each of the others, from the largest down, goes to
// the holder that has least to write.
std::vector<WrittenFile> Layout::FilesOf(int rank) const {
  struct Piece {
    const std::string* name;
    Replicas holders;
    io::TensorBox box;
    std::size_t cost;
  };
  std::vector<Piece> pieces;
  for (const auto& [name, entry] : entries_) {
    const std::vector<Replicas> all = PiecesOf(entry);
    if (all.empty()) pieces.push_back({&name, entry.holders, WholeOf(entry.dims), kCostOfAPart});
    for (const Replicas replicas : all) {
      const io::TensorBox& box = replicas.front().box;
      pieces.push_back({&name, replicas, box, CheckedBytes(box.dims, entry.dtype) + kCostOfAPart});
    }
  }
  std::ranges::stable_sort(pieces, std::greater(), [](const Piece& piece) {
    return std::pair(piece.holders.size() == 1, piece.cost);
  });
  std::vector<std::size_t> loads(size_);
  std::map<const std::string*, std::size_t> files_with;
  std::vector<WrittenFile> files;
  for (const Piece& piece : pieces) {
    const Holder& writer = *std::ranges::min_element(
        piece.holders, {}, [&](const Holder& holder) { return loads[holder.rank]; });
    loads[writer.rank] += piece.cost;
    if (writer.rank != rank) continue;
    const std::size_t file = files_with[piece.name]++;
    if (file == files.size()) files.emplace_back();
    files[file].push_back({*piece.name, writer.part, piece.box});
  }
  return files;
}

io::Manifest Layout::MakeManifest() const {
  io::Manifest manifest = {.metadata = metadata_};
  for (const auto& [name, owners] : copy_owners_) {
    const auto number = [](int rank) { return StrCat(rank); };
    manifest.metadata[StrCat(name, kCopiesSuffix)] =
        StrCat("[", ListFirst(owners.size(), owners, number), "]");
  }
  // Two names are tied if the same ranks give the same memory for the same boxes.
  std::map<std::vector<std::int64_t>, std::string> first_with_memory;
  for (const auto& [name, entry] : entries_) {
    std::vector<std::int64_t> memory(entry.dims.begin(), entry.dims.end());
    const std::vector<Replicas> pieces = PiecesOf(entry);
    for (const Replicas replicas : pieces) {
      for (const Holder& holder : replicas) {
        memory.push_back(-1 - holder.rank);  // No dimension or offset is negative.
        memory.push_back(static_cast<std::int64_t>(holder.view));
        memory.insert(memory.end(), holder.box.offsets.begin(), holder.box.offsets.end());
      }
    }
    const auto [first, is_new] = first_with_memory.try_emplace(std::move(memory), name);
    manifest.tensors[name] = {entry.dtype, entry.dims,
                              is_new || pieces.empty() ? "" : first->second};
  }
  return manifest;
}

}  // namespace paddle_lite::saving
