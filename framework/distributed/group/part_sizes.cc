#include "framework/distributed/group/part_sizes.h"

#include <algorithm>

#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// How many parts for other ranks come before that for `to` in the input of `from`.
std::size_t PartsBefore(const PartSizes& sizes, int from, int to) {
  std::size_t parts = 0;
  for (int other = 0; other < to; ++other) {
    if (other != from && sizes.Bytes(from, other) > 0) ++parts;
  }
  return parts;
}

}  // namespace

std::size_t PartSizes::InputOffset(int from, int to) const {
  std::size_t offset = 0;
  for (int other = 0; other < to; ++other) offset += Bytes(from, other);
  return offset;
}

std::size_t PartSizes::OutputOffset(int from, int to) const {
  std::size_t offset = 0;
  for (int other = 0; other < from; ++other) offset += Bytes(other, to);
  return offset;
}

StagedAllToAll::StagedAllToAll(const PartSizes& sizes, int rank, std::size_t stage_bytes) {
  std::size_t most_parts = 0;
  std::size_t longest = 0;
  for (int from = 0; from < sizes.ranks(); ++from) {
    most_parts = std::max(most_parts, PartsBefore(sizes, from, sizes.ranks()));
    for (int to = 0; to < sizes.ranks(); ++to) {
      if (to != from) longest = std::max(longest, sizes.Bytes(from, to));
    }
  }
  if (most_parts == 0) return;
  piece_bytes_ =
      std::min(RoundDown(stage_bytes / most_parts, kLeastPiece), RoundUp(longest, kLeastPiece));
  rounds_ = DivideUp(longest, piece_bytes_);
  stage_bytes_used_ = most_parts * piece_bytes_;
  for (int other = 0; other < sizes.ranks(); ++other) {
    if (other == rank) continue;
    sent_.push_back({other, sizes.InputOffset(rank, other),
                     PartsBefore(sizes, rank, other) * piece_bytes_, sizes.Bytes(rank, other)});
    received_.push_back({other, sizes.OutputOffset(other, rank),
                         PartsBefore(sizes, other, rank) * piece_bytes_, sizes.Bytes(other, rank)});
  }
}

std::vector<StagedAllToAll::Copy> StagedAllToAll::PiecesOf(const std::vector<Copy>& parts,
                                                           std::size_t round) const {
  const std::size_t done = round * piece_bytes_;
  std::vector<Copy> pieces;
  for (const Copy& part : parts) {
    if (part.bytes <= done) continue;
    pieces.push_back({part.rank, part.in_tensor + done, part.in_stage,
                      std::min(piece_bytes_, part.bytes - done)});
  }
  return pieces;
}

}  // namespace paddle_lite::distributed
