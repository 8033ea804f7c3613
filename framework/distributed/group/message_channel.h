#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string_view>

namespace paddle_lite::distributed {

// Moves host memory from one rank to another. Thread-safe.
//
// Both sides give the same `bytes`, which is not 0, and Send may wait for the Recv. Only one thread
// at a time sends to one rank with one tag. A failure closes the group.
class MessageChannel {
 public:
  // The tags of the library's own messages. Those of the application's follow.
  enum Tag : int { kAllToAllTag, kToHigherRankTag, kToLowerRankTag, kFirstApplicationTag };

  struct Wait {
    std::string_view what;  // It completes "waiting for rank 1 ...".
    // For a rank of this machine to make its call. By default, the group's.
    std::optional<std::chrono::milliseconds> timeout = std::nullopt;
  };

  virtual ~MessageChannel() = default;

  // Throws if there is no way to `rank`, which may be kAnyRank.
  virtual void CheckReaches(int rank) const = 0;
  virtual void Send(const void* data, std::size_t bytes, int to, int tag, const Wait& wait) = 0;
  // Returns the sender.
  virtual int Recv(void* data, std::size_t bytes, int from, int tag, const Wait& wait) = 0;
};

}  // namespace paddle_lite::distributed
