#include "framework/io/state/open_state.h"

#include <algorithm>
#include <map>
#include <utility>

#include "framework/io/checkpoint/list_file.h"
#include "framework/io/formats/listing_builder.h"
#include "framework/io/formats/safetensors/format.h"
#include "framework/io/read/byte_source.h"
#include "framework/io/state/coverage.h"
#include "framework/io/state/manifest.h"
#include "framework/io/state/names.h"
#include "framework/io/state/sharding_info.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

// Opening starts again if a save has replaced the folder meanwhile.
constexpr int kMostOpenings = 100;

// Gathers the pieces that the shards hold into tensors.
class PieceCollector {
 public:
  PieceCollector(const fs::path& folder, const OpenOptions& options) : options_(options) {
    checkpoint_.path = folder;
  }

  // Without this, the pieces say which tensors there are.
  void Expect(const std::map<std::string, ManifestTensor>& tensors) {
    has_manifest_ = true;
    for (const auto& [name, tensor] : tensors) tensors_[name] = {{name, tensor.dtype, tensor.dims}};
    std::size_t ties = 0;
    for (const auto& [name, tensor] : tensors) {
      if (tensor.tied_to.empty()) continue;
      std::size_t& storage = tensors_[tensor.tied_to].storage;
      if (storage == 0) storage = ++ties;
      tensors_[name].storage = storage;
    }
  }

  // Returns the file's metadata.
  Metadata AddShard(std::shared_ptr<const InputFile> file,
                    std::optional<BlockChecksums> checksums = std::nullopt) {
    FileListing listing = ListFile(*file, kSafetensors);
    pieces_ += listing.tensors.size();
    header_bytes_ += listing.header_bytes;
    CompleteClause(*file, [&] { AddPieces(listing); });
    checkpoint_.AddFile(std::move(file), options_.hold_files, std::move(checksums));
    if (pieces_ > kMaxStatePieces || header_bytes_ > kMaxStateHeaderBytes ||
        tensors_.size() > kMaxTensors) {
      Refuse(kOutOfRange, "all its shards together may have ", kMaxStateHeaderBytes,
             " bytes of headers, and ", kMaxStatePieces, " pieces of ", kMaxTensors, " tensors.");
    }
    return std::move(listing.metadata);
  }

  void AddAbsentShard(const fs::path& path) {
    if (!absent_) absent_ = checkpoint_.files.size();
    checkpoint_.files.emplace_back(path);
  }

  Checkpoint Finish(Metadata metadata) && {
    checkpoint_.metadata = std::move(metadata);
    for (auto& [name, tensor] : tensors_) {
      try {
        tensor.bytes = CheckedBytesOf(tensor);
        CheckCoverage(tensor);
      } catch (const Error& error) {
        Refuse(error.code(), error.what());
      }
      checkpoint_.names.push_back(name);
      checkpoint_.tensors.push_back(std::move(tensor));
    }
    return std::move(checkpoint_);
  }

  template <typename... Parts>
  [[noreturn]] void Refuse(ErrorCode code, const Parts&... parts) const {
    Fail(code, "Cannot load ", Quote(checkpoint_.path), ": ", parts...);
  }

 private:
  void AddPieces(const FileListing& listing) {
    const auto info = listing.metadata.find(kShardingInfoKey);
    const bool has_info = info != listing.metadata.end();
    const std::map<std::string, Shape> offsets = ParseShardingInfo(has_info ? info->second : "{}");
    for (const ListedTensor& listed : listing.tensors) {
      const auto found = offsets.find(listed.name);
      if (has_info && found == offsets.end()) {
        Fail(kInvalidArgument, "its ", kShardingInfoKey, " lacks tensor ", Quote(listed.name), ".");
      }
      const Shape origin = std::vector<std::int64_t>(listed.dims.size(), 0);
      AddPiece(listed, {has_info ? found->second : origin, listed.dims});
    }
  }

  void AddPiece(const ListedTensor& listed, const TensorBox& box) {
    const auto [entry, is_new] = tensors_.try_emplace(listed.name);
    StoredTensor& tensor = entry->second;
    if (is_new && has_manifest_) {
      Fail(kInvalidArgument, "it has tensor ", Quote(listed.name), ", which the manifest lacks.");
    }
    if (is_new) tensor = {{listed.name, listed.dtype, listed.dims}};
    if (!has_manifest_) GrowToHold(box, tensor.dims);
    if (listed.dtype != tensor.dtype || listed.blocks || !box.IsWithin(tensor.dims)) {
      Fail(kInvalidArgument, "its ", listed.blocks ? listed.blocks->type : ToString(listed.dtype),
           " ", box.dims, " at ", box.offsets, " is no piece of tensor ", Quote(listed.name),
           ", which is ", tensor.dtype, " ", tensor.dims, ". Take all the files from one save.");
    }
    tensor.pieces.push_back({checkpoint_.files.size(), listed.offset, box.offsets, box.dims});
  }

  static void GrowToHold(const TensorBox& box, Shape& dims) {
    if (box.offsets.size() != dims.size() || box.dims.size() != dims.size()) return;
    for (int dim = 0; dim < dims.size(); ++dim) {
      std::int64_t end = 0;
      if (__builtin_add_overflow(box.offsets[dim], box.dims[dim], &end)) continue;
      dims[dim] = std::max(dims[dim], end);
    }
  }

  void CheckCoverage(StoredTensor& tensor) const {
    std::vector<TensorBox> boxes;
    boxes.reserve(tensor.pieces.size());
    for (const StoredPiece& piece : tensor.pieces) boxes.push_back({piece.offsets, piece.dims});
    const std::string subject = StrCat("tensor ", Quote(tensor.name), " ");
    std::optional<CoverageFault> fault;
    try {
      fault = FindCoverageFault(tensor.dims, boxes);
    } catch (const Error& error) {
      FailBecause(error, subject, error.what());
    }
    if (fault && !fault->boxes.empty()) {
      const auto file_of = [&](std::size_t i) {
        const fs::path path = checkpoint_.files[tensor.pieces[fault->boxes[i]].file].path();
        return Quote(path.filename().native());
      };
      Fail(kInvalidArgument, subject, "has element ", fault->element, " in both ", file_of(0),
           " and ", file_of(1), ". Take all the files from one save.");
    }
    if (!fault && !boxes.empty()) return;
    if (!absent_) {
      Fail(kInvalidArgument, subject, "has ",
           fault ? StrCat("element ", fault->element) : "no piece",
           " in none of the shards. Copy every rank's files into the folder.");
    }
    tensor.file = *absent_;
  }

  const OpenOptions& options_;
  Checkpoint checkpoint_;
  std::map<std::string, StoredTensor> tensors_;
  bool has_manifest_ = false;
  std::optional<std::size_t> absent_;
  std::size_t pieces_ = 0;
  std::size_t header_bytes_ = 0;
};

bool IsThere(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

// Unlike the opposite of that, it is false for a path that cannot be looked at.
bool IsAbsent(const fs::path& path) {
  std::error_code error;
  return !fs::exists(path, error) && !error;
}

std::string ReadManifest(const InputFile& file) {
  const std::size_t size = file.version().size;
  if (size > kMaxManifestBytes) {
    Fail(kOutOfRange, "it has ", size, " bytes, and a manifest may have ", kMaxManifestBytes, ".");
  }
  return file.ReadText(0, size);
}

// So that damage to the header is called that, before anything believes it.
void CheckSizeAndHeader(const InputFile& file, const ManifestFile& saved) {
  if (file.version().size != saved.bytes) {
    Fail(kInvalidArgument, "Cannot load ", Quote(file.version().path), ": it has ",
         file.version().size, " bytes, and was saved with ", saved.bytes,
         ". Copy the file again, or load another state.");
  }
  std::vector<std::byte> header(saved.header_bytes);
  ByteSource(file, nullptr, &saved.checksums).Read(0, header.data(), header.size());
}

Checkpoint OpenWith(const InputFile& manifest_file, const OpenOptions& options) {
  const fs::path folder = fs::path(manifest_file.version().path).parent_path();
  Manifest manifest;
  std::uint64_t fingerprint = 0;
  CompleteClause(manifest_file, [&] {
    const std::string json = ReadManifest(manifest_file);
    CheckManifestChecksum(json);
    manifest = ParseManifest(json);
    fingerprint = Checksum(json.data(), json.size());
  });
  PieceCollector collector(folder, options);
  collector.Expect(manifest.tensors);
  std::vector<std::string> absent;
  for (auto& [name, saved] : manifest.files) {
    if (IsAbsent(folder / name)) {
      absent.push_back(name);
      continue;
    }
    const auto file = std::make_shared<InputFile>(folder / name);
    CheckSizeAndHeader(*file, saved);
    collector.AddShard(file, std::move(saved.checksums));
  }
  for (const std::string& name : absent) {
    // Not kNotFound, by which a trainer knows that there is nothing to resume.
    if (!options.allow_missing_shards) {
      collector.Refuse(kInvalidArgument, "its shard ", Quote(name),
                       " is missing. Copy it into the folder, or load another state.");
    }
    collector.AddAbsentShard(folder / name);
  }
  Checkpoint checkpoint = std::move(collector).Finish(std::move(manifest.metadata));
  checkpoint.fingerprint = fingerprint;
  return checkpoint;
}

// See Note [Swapping folders].
std::optional<fs::path> FindManifest(const fs::path& folder) {
  fs::path usual = folder / kManifestName;
  if (IsThere(usual)) return usual;
  std::error_code error;
  if (IsAbsent(folder) || (fs::is_directory(folder, error) && fs::is_empty(folder, error))) {
    fs::path old = StatePath(folder).set_aside() / kManifestName;
    if (IsThere(old)) return old;
  }
  // The second rename may have come in between.
  return IsThere(usual) ? std::optional(usual) : std::nullopt;
}

bool WasReplaced(const InputFile& file) {
  try {
    const InputFile same(file.version());
    return false;
  } catch (const Error& error) {
    if (error.code() != kPreconditionNotMet && error.code() != kNotFound) throw;
    return true;
  }
}

}  // namespace

std::optional<Checkpoint> OpenState(const fs::path& path, const OpenOptions& options) {
  const fs::path folder = path.filename() == kManifestName ? path.parent_path() : path;
  for (int opening = 0; opening < kMostOpenings; ++opening) {
    const std::optional<fs::path> manifest_path = FindManifest(folder);
    if (!manifest_path) return std::nullopt;
    std::optional<InputFile> manifest;
    try {
      manifest.emplace(*manifest_path);
      Checkpoint checkpoint = OpenWith(*manifest, options);
      if (!WasReplaced(*manifest)) return checkpoint;
    } catch (const Error& error) {
      if (manifest ? !WasReplaced(*manifest) : error.code() != kNotFound) throw;
    }
  }
  Fail(kPreconditionNotMet, "Cannot load ", Quote(folder.native()), ": it was replaced ",
       kMostOpenings, " times while it was being opened. Load it once nothing saves to it.");
}

Checkpoint OpenRankShards(const fs::path& folder, const FileNames& files,
                          const OpenOptions& options) {
  PieceCollector collector(folder, options);
  if (files.size() > kMaxStateFiles) {
    collector.Refuse(kOutOfRange, "it has more than ", kMaxStateFiles, " shards.");
  }
  Metadata metadata;
  for (const std::string& name : files) {
    Metadata own = collector.AddShard(std::make_shared<InputFile>(folder / name));
    if (own.contains(kSavedStateKey)) {
      collector.Refuse(kInvalidArgument, "it holds shards of a saved state, whose manifest ",
                       Quote(kManifestName), " is missing. Copy it into the folder, or load ",
                       "another state.");
    }
    // Every rank's has the same, but for what describes the one file.
    if (metadata.empty()) metadata = std::move(own);
  }
  metadata.erase(kShardingInfoKey);
  metadata.erase(kShardingVersionKey);
  return std::move(collector).Finish(std::move(metadata));
}

}  // namespace paddle_lite::io
