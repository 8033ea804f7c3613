#include "framework/distributed/multi_node/all_to_all.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

namespace paddle_lite::distributed {

void AllToAllInPairs(const Collective& call, MessageChannel& channel, int rank, Operation called) {
  const PartSizes& sizes = *call.sizes;
  const std::string what = StrCat("in ", NameOf(called));
  const auto send = [&](int to) {
    if (sizes.Bytes(rank, to) == 0) return;
    channel.Send(call.in + sizes.InputOffset(rank, to), sizes.Bytes(rank, to), to,
                 MessageChannel::kAllToAllTag, {what});
  };
  const auto receive = [&](int from) {
    if (sizes.Bytes(from, rank) == 0) return;
    channel.Recv(call.out + sizes.OutputOffset(from, rank), sizes.Bytes(from, rank), from,
                 MessageChannel::kAllToAllTag, {what});
  };
  // In each round, two ranks whose numbers add up to the round's are each other's partners.
  for (int round = 0; round < sizes.ranks(); ++round) {
    const int other = (round - rank + sizes.ranks()) % sizes.ranks();
    if (rank < other) {
      send(other);
      receive(other);
    } else if (rank > other) {
      receive(other);
      send(other);
    }
  }
}

void AllToAllByGathering(const Collective& call, int rank, std::size_t buffer_bytes,
                         FunctionRef<void(void* all, const void* mine, std::size_t bytes)> gather) {
  const auto ranks = static_cast<std::size_t>(call.sizes->ranks());
  const StagedAllToAll plan(*call.sizes, rank,
                            std::max(buffer_bytes / ranks, ranks * StagedAllToAll::kLeastPiece));
  std::vector<std::byte> mine(plan.stage_bytes_used());
  std::vector<std::byte> all(mine.size() * ranks);
  for (std::size_t round = 0; round < plan.rounds(); ++round) {
    for (const StagedAllToAll::Copy& piece : plan.ToStage(round)) {
      std::memcpy(&mine[piece.in_stage], call.in + piece.in_tensor, piece.bytes);
    }
    gather(all.data(), mine.data(), mine.size());
    for (const StagedAllToAll::Copy& piece : plan.FromStages(round)) {
      std::memcpy(call.out + piece.in_tensor, &all[piece.rank * mine.size() + piece.in_stage],
                  piece.bytes);
    }
  }
}

}  // namespace paddle_lite::distributed
