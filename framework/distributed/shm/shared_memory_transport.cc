// Note [Steps]: the ranks advance in lockstep. In a step each posts its next number and waits for
// everyone's. What a rank shares at step n lies in its slot n % 2, and it may overwrite that for
// step n + 2, because by then all have posted n + 1 and so have finished reading it. Hence staged
// data needs no step to say that it has been read. A symmetric buffer does: it is the
// application's.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/group/peer_buffers.h"
#include "framework/distributed/local/share_memory.h"
#include "framework/distributed/local/waiting.h"
#include "framework/kernels/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using Index = std::int64_t;

// Small enough for a piece to stay in the cache between one rank's write and the others' reads.
constexpr std::size_t kStageBytes = 256 * kKiB;
// From these sizes on, sharing out the arithmetic gains more than a second step costs.
constexpr std::size_t LeastTwoShot(int ranks, bool staged) {
  if (ranks <= 2) return staged ? 64 * kKiB : 8 * kKiB;
  return staged ? 8 * kKiB : 2 * kKiB;
}
// Ranks that keep pace meet within a few cache misses, which is less than reading the clock.
constexpr int kSpinsBeforeWaiting = 256;

struct Slot {
  // All that another rank reads, unless there is a disagreement, is in the first line.
  alignas(kCacheLine) SharedWord step;
  Announcement announcement;
  Refusal refusal;
  alignas(4096) std::array<std::byte, kStageBytes> stage;
};
static_assert(sizeof(SharedWord) + offsetof(Announcement, dims) <= kCacheLine);

class SharedMemoryTransport final : public HostTransport {
 public:
  explicit SharedMemoryTransport(std::shared_ptr<LocalRanks> local)
      : local_(std::move(local)),
        rank_(local_->rank()),
        size_(local_->size()),
        segments_(ShareSegments(*local_, 2 * sizeof(Slot))),
        sources_(size_),
        destinations_(size_) {}

  void Run(const Collective& call, const Announcement* announcement,
           const Refusal* refusal) override {
    local_->health().CheckOpen();
    call_ = &call;
    peers_ = call.peers;
    announcement_ = announcement;
    width_ = static_cast<Index>(SizeOf(call.dtype));
    operation_ = call.part_of.value_or(operation_);
    if (announcement != nullptr) {
      operation_ = announcement->signature.operation;
      if (refusal != nullptr) Next().refusal = *refusal;
    }
    switch (call.operation) {
      case Operation::kAllReduce:
        return AllReduce();
      case Operation::kReduce:
        return ForEachPiece(
            [&](Index begin, Index count) {
              if (rank_ == call.root) Fold({At(call.out, begin)}, begin, 0, count);
            },
            /*sends=*/rank_ != call.root);
      case Operation::kBroadcast:
        return ForEachPiece(
            [&](Index begin, Index count) {
              if (rank_ != call.root) Copy(At(call.out, begin), Input(call.root, begin, 0), count);
            },
            /*sends=*/rank_ == call.root);
      case Operation::kAllGather:
        return AllGather();
      case Operation::kAllToAll:
        return AllToAll(*call.sizes);
      case Operation::kReduceScatter:
        return ReduceScatter();
      default:
        return Step();
    }
  }

 private:
  Slot& SlotOf(int rank, std::uint32_t step) const {
    return (&segments_[rank].As<Slot>())[step % 2];
  }
  Slot& Next() const { return SlotOf(rank_, step_ + 1); }
  // Of two ranks, each stages where it has just read, as those cache lines are in its core. It was
  // their only reader.
  std::byte* StageOf(int rank, std::uint32_t step) const {
    Slot& slot = size_ == 2 ? SlotOf(static_cast<int>((rank + step) % 2), 0) : SlotOf(rank, step);
    return slot.stage.data();
  }
  std::byte* Staged(int rank) const { return StageOf(rank, step_); }
  std::byte* NextStage() const { return StageOf(rank_, step_ + 1); }
  template <typename Byte>
  Byte* At(Byte* data, Index element) const {
    return data + element * width_;
  }
  void Copy(void* to, const void* from, Index count) const {
    if (to != from && count > 0) std::memcpy(to, from, count * width_);
  }

  // Where `rank` has element `element` of its input, which it staged at `staged_at` if it staged
  // it.
  const std::byte* Input(int rank, Index element, Index staged_at) const {
    if (rank == rank_) return At(call_->in, element);
    if (peers_ != nullptr) return At(peers_->data[rank] + call_->offset, element);
    return At(Staged(rank), staged_at);
  }

  void Fold(std::initializer_list<void*> to, Index element, Index staged_at, Index count) {
    Fold(std::span(to.begin(), to.size()), element, staged_at, count);
  }
  void Fold(std::span<void* const> to, Index element, Index staged_at, Index count) {
    for (int rank = 0; rank < size_; ++rank) sources_[rank] = Input(rank, element, staged_at);
    kernels::cpu::Reduce(to, sources_, count, call_->dtype, FoldOf(call_->op));
  }

  // Replaces these elements of every rank's input, or of what it has staged, with their result.
  void FoldInPlace(Index element, Index staged_at, Index count) {
    for (int rank = 0; rank < size_; ++rank)
      destinations_[rank] = const_cast<std::byte*>(Input(rank, element, staged_at));
    Fold(destinations_, element, staged_at, count);
  }

  void Step() {
    // Not sooner, since each write takes the cache line from the ranks that are waiting on it.
    if (announcement_ != nullptr) Next().announcement = *announcement_;
    Next().step.Publish(step_ + 1);
    ++step_;
    const auto pending = [&](int rank) -> std::optional<PendingWord> {
      SharedWord& word = SlotOf(rank, step_).step;
      const std::uint32_t seen = word.value.load(std::memory_order_acquire);
      if (seen == step_) return std::nullopt;
      return PendingWord{&word, seen};
    };
    int rank = 0;
    for (int spins = local_->oversubscribed() ? 0 : kSpinsBeforeWaiting;
         rank < size_ && spins > 0;) {
      if (pending(rank)) {
        --spins;
      } else {
        ++rank;
      }
    }
    if (rank < size_) WaitLong(pending);
    if (const Announcement* mine = std::exchange(announcement_, nullptr)) CheckAnnouncements(*mine);
  }

  [[gnu::noinline]] void WaitLong(FunctionRef<std::optional<PendingWord>(int)> pending) {
    local_->health().CloseIfThrows([&] {
      WaitForLocalRanks(*local_, pending, local_->timeout(), StrCat("in ", NameOf(operation_)));
    });
  }

  void CheckAnnouncements(const Announcement& mine) const {
    bool agreed = !mine.signature.refused;
    for (int rank = 0; rank < size_; ++rank) {
      agreed =
          agreed && (rank == rank_ || SlotOf(rank, step_).announcement.signature == mine.signature);
    }
    for (int rank = 0; rank < size_ && call_->any_shares_stream != nullptr; ++rank) {
      if (SlotOf(rank, step_).announcement.shares_stream != 0) *call_->any_shares_stream = true;
    }
    if (agreed) return;
    std::vector<RankAnnouncement> all(size_);
    for (int rank = 0; rank < size_; ++rank)
      all[rank] = {&SlotOf(rank, step_).announcement, &SlotOf(rank, step_).refusal,
                   local_->name(rank)};
    CheckAgreement(all);
  }

  // Makes the inputs readable, a piece at a time if they are staged, and calls consume(begin,
  // count).
  template <typename Consume>
  void ForEachPiece(const Consume& consume, bool sends = true) {
    if (peers_ != nullptr) {
      Step();
      consume(0, call_->count);
      return Step();
    }
    const Index most = kStageBytes / width_;
    for (Index begin = 0; begin < call_->count; begin += most) {
      const Index count = std::min(most, call_->count - begin);
      if (sends) Copy(NextStage(), At(call_->in, begin), count);
      Step();
      consume(begin, count);
    }
  }

  // Rank `rank`'s share of `count` elements, in whole cache lines.
  std::pair<Index, Index> Share(int rank, Index count) const {
    const auto each = static_cast<Index>(RoundUp(DivideUp<Index>(count, size_), kCacheLine));
    const Index begin = std::min(count, rank * each);
    return {begin, std::min(each, count - begin)};
  }

  void AllReduce() {
    const auto bytes = static_cast<std::size_t>(call_->count * width_);
    const bool two_shot = call_->algorithm == CollectiveAlgorithm::kAuto
                              ? bytes >= LeastTwoShot(size_, peers_ == nullptr)
                              : call_->algorithm == CollectiveAlgorithm::kTwoShot;
    if (two_shot) return peers_ != nullptr ? TwoShotInBuffers() : TwoShotStaged();
    // A rank's result would overwrite what the others still read, so even a buffer is staged.
    peers_ = nullptr;
    ForEachPiece([&](Index begin, Index count) { Fold({At(call_->out, begin)}, begin, 0, count); });
  }

  void TwoShotInBuffers() {
    const auto [begin, count] = Share(rank_, call_->count);
    Step();
    FoldInPlace(begin, 0, count);
    Step();
  }

  // A rank puts its result where it has just read each other rank's share. Those cache lines are
  // in its core by then, and so cross between the cores once each way. It starts at the tensor's
  // end, which whoever wrote the tensor has left in the cache.
  void TwoShotStaged() {
    const Index most = kStageBytes / width_;
    for (Index piece = (call_->count - 1) / most * most; piece >= 0; piece -= most) {
      const Index total = std::min(most, call_->count - piece);
      const auto [begin, count] = Share(rank_, total);
      const Index end = begin + count;
      std::byte* const data = At(call_->out, piece);
      std::byte* const stage = NextStage();
      Copy(stage, data, begin);
      Copy(At(stage, end), At(data, end), total - end);
      Step();
      FoldInPlace(piece + begin, begin, count);
      Step();
      Copy(data, stage, begin);
      Copy(At(data, end), At(stage, end), total - end);
    }
  }

  void AllGather() {
    ForEachPiece([&](Index begin, Index count) {
      for (int rank = 0; rank < size_; ++rank)
        Copy(At(call_->out, rank * call_->count + begin), Input(rank, begin, 0), count);
    });
  }

  void AllToAll(const PartSizes& sizes) {
    const StagedAllToAll plan(sizes, rank_, kStageBytes);
    for (std::size_t round = 0; round < plan.rounds(); ++round) {
      for (const StagedAllToAll::Copy& piece : plan.ToStage(round)) {
        std::memcpy(NextStage() + piece.in_stage, call_->in + piece.in_tensor, piece.bytes);
      }
      Step();
      for (const StagedAllToAll::Copy& piece : plan.FromStages(round)) {
        std::memcpy(call_->out + piece.in_tensor, Staged(piece.rank) + piece.in_stage, piece.bytes);
      }
    }
    Copy(call_->out + sizes.OutputOffset(rank_, rank_), call_->in + sizes.InputOffset(rank_, rank_),
         static_cast<Index>(sizes.Bytes(rank_, rank_)));
  }

  void ReduceScatter() {
    const Index share = call_->count;
    if (peers_ != nullptr) {
      return ForEachPiece([&](Index, Index) { Fold({call_->out}, rank_ * share, 0, share); });
    }
    const Index most = kStageBytes / width_ / size_;
    for (Index begin = 0; begin < share; begin += most) {
      const Index count = std::min(most, share - begin);
      for (int rank = 0; rank < size_; ++rank) {
        if (rank != rank_)
          Copy(At(NextStage(), rank * count), At(call_->in, rank * share + begin), count);
      }
      Step();
      Fold({At(call_->out, begin)}, rank_ * share + begin, rank_ * count, count);
    }
  }

  const std::shared_ptr<LocalRanks> local_;
  const int rank_;
  const int size_;
  const std::vector<SharedSegment> segments_;
  std::uint32_t step_ = 0;

  // Of the call in progress.
  const Collective* call_ = nullptr;
  const PeerBuffers* peers_ = nullptr;          // Null if the inputs are staged.
  const Announcement* announcement_ = nullptr;  // Until it has been checked.
  Operation operation_ = Operation::kBarrier;
  Index width_ = 1;
  std::vector<const void*> sources_;
  std::vector<void*> destinations_;
};

}  // namespace

std::unique_ptr<HostTransport> MakeSharedMemoryTransport(std::shared_ptr<LocalRanks> local) {
  return std::make_unique<SharedMemoryTransport>(std::move(local));
}

}  // namespace paddle_lite::distributed
