#pragma once

#include <cstddef>
#include <string_view>

namespace paddle_lite::distributed {

// Moves host memory from one rank to another. Thread-safe.
//
// Both sides give the same `bytes`, which is not 0, and Send may wait for the Recv. Only one thread
// at a time sends to one rank with one tag. A failure closes the group. `what` completes "waiting
// for rank 1 ...".
class MessageChannel {
 public:
  // The tags of the library's own messages. Those of the application's follow.
  enum Tag : int { kAllToAllTag, kToHigherRankTag, kToLowerRankTag, kFirstApplicationTag };

  virtual ~MessageChannel() = default;

  // Throws if there is no way to `rank`, which may be kAnyRank.
  virtual void CheckReaches(int rank) const = 0;
  virtual void Send(const void* data, std::size_t bytes, int to, int tag,
                    std::string_view what) = 0;
  // Returns the sender.
  virtual int Recv(void* data, std::size_t bytes, int from, int tag, std::string_view what) = 0;
};

}  // namespace paddle_lite::distributed
