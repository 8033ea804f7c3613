#include "framework/distributed/multi_node/network_channel.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/multi_node/network_transport.h"

namespace paddle_lite::distributed {
namespace {

// As for collectives, so that an engine may copy or count what it is given.
constexpr std::size_t kPieceBytes = 4 * kMiB;

class NetworkChannel final : public MessageChannel {
 public:
  NetworkChannel(std::shared_ptr<LocalRanks> local, std::vector<int> neighbours,
                 GroupCallbacks calls)
      : local_(std::move(local)),
        neighbours_(std::move(neighbours)),
        calls_(std::move(calls)),
        within_(MakeSharedMemoryChannel(local_)) {}

  void CheckReaches(int rank) const override {
    if (rank == ProcessGroup::kAnyRank) {
      if (local_->size() == calls_.size) return;
      Fail(ErrorCode::kUnimplemented,
           "Recv from any rank needs a group on one machine. Name the sender.");
    }
    if (LocalIndex(rank) || calls_.send) return;
    Fail(ErrorCode::kUnimplemented, "Rank ", rank,
         " is on another machine, so Send and Recv need GroupCallbacks::send and "
         "GroupCallbacks::recv, which this group was made without.");
  }

  void Send(const void* data, std::size_t bytes, int to, int tag, const Wait& wait) override {
    if (const std::optional<int> index = LocalIndex(to)) {
      return within_->Send(data, bytes, *index, tag, wait);
    }
    ForEachPiece(bytes, to, wait.what, [&](std::size_t done, std::size_t piece) {
      calls_.send(static_cast<const std::byte*>(data) + done, piece, to, tag);
    });
  }

  int Recv(void* data, std::size_t bytes, int from, int tag, const Wait& wait) override {
    const std::optional<int> index = from == ProcessGroup::kAnyRank ? from : LocalIndex(from);
    if (index) return neighbours_[within_->Recv(data, bytes, *index, tag, wait)];
    ForEachPiece(bytes, from, wait.what, [&](std::size_t done, std::size_t piece) {
      calls_.recv(static_cast<std::byte*>(data) + done, piece, from, tag);
    });
    return from;
  }

 private:
  std::optional<int> LocalIndex(int rank) const {
    const auto found = std::ranges::lower_bound(neighbours_, rank);
    if (found == neighbours_.end() || *found != rank) return std::nullopt;
    return static_cast<int>(found - neighbours_.begin());
  }

  void ForEachPiece(std::size_t bytes, int other, std::string_view what,
                    FunctionRef<void(std::size_t done, std::size_t piece)> move) const {
    try {
      for (std::size_t done = 0; done < bytes; done += kPieceBytes) {
        CallEngine(calls_.rank, local_->timeout(),
                   [&] { move(done, std::min(kPieceBytes, bytes - done)); });
      }
    } catch (const Error& error) {
      const std::string message = StrCat("Rank ", calls_.rank, " was waiting for rank ", other, " ",
                                         what, ". ", error.what());
      local_->health().Close(error.code(), message);
      Fail(error.code(), message);
    }
  }

  const std::shared_ptr<LocalRanks> local_;
  const std::vector<int> neighbours_;  // Ascending.
  const GroupCallbacks calls_;
  const std::shared_ptr<MessageChannel> within_;
};

}  // namespace

std::shared_ptr<MessageChannel> MakeNetworkChannel(std::shared_ptr<LocalRanks> local,
                                                   std::vector<int> neighbours,
                                                   const GroupCallbacks& calls) {
  return std::make_shared<NetworkChannel>(std::move(local), std::move(neighbours), calls);
}

}  // namespace paddle_lite::distributed
