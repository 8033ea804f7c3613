// What travels in an all-to-all.
#pragma once

#include <cstddef>
#include <vector>

namespace paddle_lite::distributed {

// The bytes that each rank sends to each. A rank's input has its parts in the order of their
// receivers, and its output in that of their senders.
class PartSizes {
 public:
  explicit PartSizes(int ranks) : ranks_(ranks), bytes_(static_cast<std::size_t>(ranks) * ranks) {}

  int ranks() const { return ranks_; }
  void Set(int from, int to, std::size_t bytes) { bytes_[Index(from, to)] = bytes; }
  std::size_t Bytes(int from, int to) const { return bytes_[Index(from, to)]; }
  // Where that part starts in the sender's input, and in the receiver's output.
  std::size_t InputOffset(int from, int to) const;
  std::size_t OutputOffset(int from, int to) const;

 private:
  std::size_t Index(int from, int to) const { return static_cast<std::size_t>(from) * ranks_ + to; }

  int ranks_;
  std::vector<std::size_t> bytes_;
};

// One rank's copies in an all-to-all through a stage that each rank writes and the others read. In
// a round, a sender's stage has the next piece of each of its parts for other ranks.
class StagedAllToAll {
 public:
  struct Copy {
    int rank;               // The other one.
    std::size_t in_tensor;  // The offset in this rank's input or output.
    std::size_t in_stage;
    std::size_t bytes;
  };

  // The stage has at least kLeastPiece bytes for each rank.
  static constexpr std::size_t kLeastPiece = 64;
  StagedAllToAll(const PartSizes& sizes, int rank, std::size_t stage_bytes);

  // The same on every rank.
  std::size_t rounds() const { return rounds_; }
  std::size_t stage_bytes_used() const { return stage_bytes_used_; }

  std::vector<Copy> ToStage(std::size_t round) const { return PiecesOf(sent_, round); }
  std::vector<Copy> FromStages(std::size_t round) const { return PiecesOf(received_, round); }

 private:
  std::vector<Copy> PiecesOf(const std::vector<Copy>& parts, std::size_t round) const;

  std::size_t piece_bytes_ = 0;
  std::size_t rounds_ = 0;
  std::size_t stage_bytes_used_ = 0;
  // Whole parts.
  std::vector<Copy> sent_;
  std::vector<Copy> received_;
};

}  // namespace paddle_lite::distributed
