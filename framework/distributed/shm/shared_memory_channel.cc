// Messages in shared memory. A sender posts an offer and rings the receiver's bell. Once that has
// accepted, the bytes go through the sender's stage. Both ranks are then in their calls, so a
// thread that has the stage soon gives it up.
#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <span>
#include <utility>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/local/share_memory.h"
#include "framework/distributed/local/waiting.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// The receiver copies one piece out while the sender copies the next ones in.
constexpr std::size_t kPieceBytes = 64 * kKiB;
constexpr std::uint32_t kStagedPieces = 4;
// Each takes a thread.
constexpr std::uint32_t kMostOffers = 1024;

struct Offer {
  static constexpr std::uint64_t kFree = 0;
  static constexpr std::uint64_t kTaken = 1;  // By its sender, and not open to a receiver.
  static std::uint64_t OpenTo(int rank, int tag) {
    return static_cast<std::uint64_t>(rank + 1) << 32 | static_cast<std::uint32_t>(tag);
  }

  std::atomic<std::uint64_t> state;
  SharedWord staged;  // Counts pieces.
  SharedWord taken;   // 1 once it is accepted, and one more for each piece.
};

struct Mailbox {
  alignas(kCacheLine) SharedWord bell;  // Counts the offers to this rank.
  alignas(kCacheLine) std::atomic<std::uint32_t> offers_ever_used;
  std::array<Offer, kMostOffers> offers;
  alignas(kCacheLine) std::array<std::array<std::byte, kPieceBytes>, kStagedPieces> stage;
};

class SharedMemoryChannel final : public MessageChannel {
 public:
  explicit SharedMemoryChannel(std::shared_ptr<LocalRanks> local)
      : local_(std::move(local)), segments_(ShareSegments(*local_, sizeof(Mailbox))) {}

  void CheckReaches(int /*rank*/) const override {}

  void Send(const void* data, std::size_t bytes, int to, int tag, const Wait& wait) override {
    local_->health().CloseIfThrows([&] {
      Offer& offer = Post(to, tag);
      AwaitCount(offer.taken, 1, to, wait);
      const std::lock_guard lock(stage_mutex_);
      // The receiver of a call that gave up may still read what that has staged.
      if (std::exchange(stage_in_use_, true)) local_->health().FailAsClosed();
      std::uint32_t piece = 0;
      for (std::size_t done = 0; done < bytes; done += kPieceBytes) {
        if (piece >= kStagedPieces) AwaitCount(offer.taken, piece - kStagedPieces + 2, to, wait);
        std::memcpy(own().stage[piece % kStagedPieces].data(),
                    static_cast<const std::byte*>(data) + done,
                    std::min(kPieceBytes, bytes - done));
        offer.staged.Publish(++piece);
      }
      AwaitCount(offer.taken, piece + 1, to, wait);
      stage_in_use_ = false;
      offer.state = Offer::kFree;
    });
  }

  int Recv(void* data, std::size_t bytes, int from, int tag, const Wait& wait) override {
    return local_->health().CloseIfThrows([&] {
      const auto [sender, offer] = Accept(from, tag, wait);
      std::uint32_t piece = 0;
      for (std::size_t done = 0; done < bytes; done += kPieceBytes) {
        AwaitCount(offer->staged, piece + 1, sender, wait);
        std::memcpy(static_cast<std::byte*>(data) + done,
                    MailboxOf(sender).stage[piece % kStagedPieces].data(),
                    std::min(kPieceBytes, bytes - done));
        offer->taken.Publish(++piece + 1);
      }
      return sender;
    });
  }

 private:
  struct Accepted {
    int sender = 0;
    Offer* offer = nullptr;
  };

  Mailbox& MailboxOf(int rank) const { return segments_[rank].As<Mailbox>(); }
  Mailbox& own() const { return MailboxOf(local_->rank()); }

  Offer& Post(int to, int tag) {
    const std::lock_guard lock(post_mutex_);
    const auto is_free = [](const Offer& offer) { return offer.state == Offer::kFree; };
    Offer* const offer = std::ranges::find_if(own().offers, is_free);
    const auto index = static_cast<std::uint32_t>(offer - own().offers.data());
    if (index == kMostOffers) {
      Fail(ErrorCode::kResourceExhausted, "Rank ", local_->name(local_->rank()), " has ",
           kMostOffers, " messages waiting for their receivers, which is the most.");
    }
    own().offers_ever_used = std::max(own().offers_ever_used.load(), index + 1);
    offer->staged.value = 0;
    offer->taken.value = 0;
    offer->state = Offer::OpenTo(to, tag);
    SharedWord& bell = MailboxOf(to).bell;
    ++bell.value;
    if (bell.sleepers > 0) bell.Wake();
    return *offer;
  }

  Offer* TryAccept(int sender, int tag) const {
    Mailbox& mailbox = MailboxOf(sender);
    for (Offer& offer : std::span(mailbox.offers).first(mailbox.offers_ever_used)) {
      std::uint64_t open = Offer::OpenTo(local_->rank(), tag);
      if (offer.state == open && offer.state.compare_exchange_strong(open, Offer::kTaken)) {
        offer.taken.Publish(1);
        return &offer;
      }
    }
    return nullptr;
  }

  // The rank that a wait for any rank counts as waiting for. Others may have ended by right.
  int FirstStillCalling() const {
    int last = 0;
    for (int rank = 0; rank < local_->size(); ++rank) {
      if (rank == local_->rank()) continue;
      if (!local_->health().CallsNoMore(rank)) return rank;
      last = rank;
    }
    return last;
  }

  Accepted Accept(int from, int tag, const Wait& wait) {
    const bool from_any = from == ProcessGroup::kAnyRank;
    const int first = from_any ? next_sender_++ % local_->size() : from;
    Accepted accepted;
    const auto pending = [&](int rank) -> std::optional<PendingWord> {
      if (accepted.offer != nullptr) return std::nullopt;
      if (rank != (from_any ? FirstStillCalling() : from)) return std::nullopt;
      const std::uint32_t rung = own().bell.value;
      for (int i = 0; i < (from_any ? local_->size() : 1); ++i) {
        accepted.sender = (first + i) % local_->size();
        accepted.offer = TryAccept(accepted.sender, tag);
        if (accepted.offer != nullptr) return std::nullopt;
      }
      return PendingWord{&own().bell, rung};
    };
    while (accepted.offer == nullptr)
      WaitForLocalRanks(*local_, pending, wait.timeout.value_or(local_->timeout()), wait.what);
    return accepted;
  }

  void AwaitCount(SharedWord& word, std::uint32_t least, int other, const Wait& wait) const {
    if (word.value >= least) return;
    const auto pending = [&](int rank) -> std::optional<PendingWord> {
      const std::uint32_t seen = word.value;
      if (rank != other || seen >= least) return std::nullopt;
      return PendingWord{&word, seen};
    };
    WaitForLocalRanks(*local_, pending, wait.timeout.value_or(local_->timeout()), wait.what);
  }

  const std::shared_ptr<LocalRanks> local_;
  const std::vector<SharedSegment> segments_;
  std::mutex post_mutex_;
  std::mutex stage_mutex_;
  bool stage_in_use_ = false;
  // Where a wait for any rank looks first, so that a busy sender cannot starve the others.
  std::atomic<std::uint16_t> next_sender_ = 0;
};

}  // namespace

std::shared_ptr<MessageChannel> MakeSharedMemoryChannel(std::shared_ptr<LocalRanks> local) {
  return std::make_shared<SharedMemoryChannel>(std::move(local));
}

}  // namespace paddle_lite::distributed
