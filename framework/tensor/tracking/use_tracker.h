// Which streams may still touch which bytes of a storage.
//
// Note [Open uses]: the library's own work is recorded with its ticket. The application declares
// its work before queueing it, so that use is open: it stands for whatever the stream holds when
// somebody needs to know. It ends only when a conflicting use elsewhere touches all its bytes,
// since from then on the host could not queue more without a race.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite {

struct ByteAccess {
  ByteRange range;
  bool write = false;
  bool solid = true;  // It touches every byte of the range, as a matrix's column does not.
};

// Thread-safe. Two accesses conflict if they overlap and either writes.
class UseTracker {
 public:
  // The last owner will append the points to `block_uses`, which is kept large enough for that.
  explicit UseTracker(std::vector<StreamPoint>* block_uses = nullptr) : block_uses_(block_uses) {}

  // Blocks until earlier conflicting use is done. If the access is for work on `stream`, the uses
  // that are open there stay so: that work may be theirs too.
  void WaitOnHost(ByteAccess access, const Timeline* stream = nullptr) {
    if (any_.load(std::memory_order_acquire)) WaitForConflicts(access, stream);
  }

  // Holds back the stream's later work until earlier conflicting use is done.
  void Order(const std::shared_ptr<Timeline>& stream, ByteAccess access);

  // Notes work that was queued after Order. With no memory for the note it waits for the work, or
  // throws if the use is open.
  void Record(const StreamPoint& point, ByteAccess access);

  // For the last owner, so it takes no lock.
  template <typename Visit>
  void ForEachPoint(const Visit& visit) const {
    for (const Use& use : uses_) visit(use.point);
  }
  // Nor does this: no other thread may use either.
  void Swap(UseTracker& other) noexcept;

  // For an owner whose users have all gone. It ends the open uses and gives every use an event, so
  // that whoever waits for them later waits for none of what is queued in between.
  void MarkEnds();

  // For a caller that has ordered all the uses in another way.
  void Forget();

 private:
  struct Use {
    StreamPoint point;
    ByteAccess access;
  };

  void WaitForConflicts(ByteAccess access, const Timeline* stream);
  // These need mutex_.
  void Add(const Use& use);
  void Prune();
  void MergeUses();
  void ForgetClosedStreams();

  std::atomic<bool> any_{false};
  std::mutex mutex_;
  std::vector<Use> uses_;
  std::vector<StreamPoint>* block_uses_;
  std::size_t uses_after_polling_ = 0;
  std::size_t uses_after_merging_ = 0;
};

}  // namespace paddle_lite
