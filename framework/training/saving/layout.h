// Which tensors the ranks' parts make, and who writes what. Every rank works out the same.
//
// Errors here are clauses, to follow "Cannot save PATH: ".
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "framework/io/internal.h"
#include "framework/training/saving/parts.h"

namespace paddle_lite::saving {

// One of a rank's parts, as a file holds it.
struct WrittenPart {
  std::string name = {};
  std::size_t part = 0;  // Its index.
  io::TensorBox box = {};
};
using WrittenFile = std::vector<WrittenPart>;

class Layout {
 public:
  // Throws unless the parts fill their tensors. `compare` is SaveStateOptions::compare_replicas.
  Layout(const std::vector<RankParts>& ranks, bool compare);

  // Whether there are replicas whose checksums Separate has yet to see.
  bool needs_checksums() const { return needs_checksums_; }
  // The indices of the rank's parts that another rank has too.
  std::vector<std::size_t> ReplicasOf(int rank) const;
  // Stores each copy of the tensors whose replicas differ. `checksums` is by rank and part.
  void Separate(const std::vector<std::vector<std::uint64_t>>& checksums);

  // A file holds a name only once, so a rank that writes several parts of one has several.
  std::vector<WrittenFile> FilesOf(int rank) const;
  // All but the files.
  io::Manifest MakeManifest() const;

 private:
  struct Holder {
    int rank;
    std::size_t part;
    std::size_t view;
    io::TensorBox box;
  };
  struct Entry {
    DType dtype;
    Shape dims;
    std::vector<Holder> holders;  // Replicas are neighbours.
  };
  using Replicas = std::span<const Holder>;

  static std::vector<Replicas> PiecesOf(const Entry& entry);
  static void CheckCoverage(const std::string& name, const Entry& entry);
  void AddTensor(const std::string& name, const std::vector<Holder>& holders,
                 const std::vector<RankParts>& ranks, bool compare);
  void AddEachCopy(const std::string& name, const Entry& entry);
  void Insert(const std::string& name, Entry entry);
  void MergeMetadata(const std::vector<RankParts>& ranks);
  void CheckLimits() const;

  int size_;
  std::map<std::string, Entry> entries_;
  io::Metadata metadata_;
  // For a tensor whose copies span several ranks: by rank, the one after which its copy is named.
  std::map<std::string, std::vector<int>> copy_owners_;
  bool needs_checksums_ = false;
};

}  // namespace paddle_lite::saving
