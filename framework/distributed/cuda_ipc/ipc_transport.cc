// Collectives over CUDA IPC. A rank writes only its own memory and reads the others'. Each round
// has a barrier before those reads and one after them, so between calls no rank reads another's
// memory, and a rank whose peer failed cannot finish a round without noticing.
#include <algorithm>

#include "framework/distributed/cuda_ipc/device_peer_buffers.h"
#include "framework/distributed/cuda_ipc/shared_block.h"
#include "framework/distributed/cuda_ipc/signal_pads.h"
#include "framework/distributed/group/backends.h"
#include "framework/kernels/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using kernels::gpu::CopyPieces;
using kernels::gpu::Piece;

constexpr std::size_t kStagingBytes = 16 * kMiB;
// One shot saves a barrier, and is chosen while a rank reads no more than this in all.
constexpr std::size_t kOneShotBytes = 512 * kKiB;
// Slices keep the alignment of the whole.
constexpr std::size_t kSliceUnit = 16;

// Part of a collective: `bytes` of each rank's contribution, from `at` on.
struct Round {
  const Collective& call;
  const Stream& stream;
  std::size_t at;
  std::size_t bytes;
  std::vector<std::byte*> inputs;  // By rank: where the others can read that part.

  bool staged() const { return call.peers == nullptr; }
  std::size_t whole() const { return call.count * SizeOf(call.dtype); }
  const std::byte* in() const { return call.in + at; }
  std::byte* out() const { return call.out + at; }
};

class IpcTransport final : public DeviceTransport {
 public:
  IpcTransport(const std::shared_ptr<LocalRanks>& local, int device)
      : rank_(local->rank()), ranks_(local->size()), pads_(local, device) {
    local->FailTogether([&] { block_ = SharedBlock::Make(device, kStagingBytes); });
    mappings_ = SharedBlock::Share(*local, device, block_.get(), block_->data(), kStagingBytes);
    for (const std::shared_ptr<Storage>& mapping : mappings_) {
      staging_.push_back(mapping ? mapping->data() : block_->data());
    }
  }

  WorkOutcome Run(const Collective& call, const Stream& stream) override {
    if (!last_.KnownDone()) TimelineOf(stream)->WaitFor(*last_.timeline, last_.ticket);
    try {
      if (call.operation == Operation::kAllToAll) {
        AllToAll(call, stream);
      } else if (IsMulticast(call.algorithm)) {
        RunMulticast(call, stream);
      } else {
        RunRounds(call, stream);
      }
    } catch (...) {
      KeepMemoryAlive(call, stream);
      throw;
    }
    KeepMemoryAlive(call, stream);
    return last_barrier_;
  }

 private:
  // The work queued so far uses memory that no tensor tracks for it.
  void KeepMemoryAlive(const Collective& call, const Stream& stream) {
    last_ = {TimelineOf(stream), TimelineOf(stream)->Now()};
    pads_.WaitForAtEnd(stream);
    if (call.peers != nullptr)
      static_cast<DevicePeerBuffers*>(call.peers)->pads().WaitForAtEnd(stream);
  }

  void RunRounds(const Collective& call, const Stream& stream) {
    Round round = {call, stream, 0, 0, staging_};
    const std::size_t whole = round.whole();
    const bool one_shot =
        call.operation == Operation::kAllReduce &&
        (call.algorithm == CollectiveAlgorithm::kOneShot ||
         (call.algorithm == CollectiveAlgorithm::kAuto && whole * ranks_ <= kOneShotBytes));
    std::size_t most = round.staged() || one_shot ? kStagingBytes : whole;
    if (round.staged() && call.operation == Operation::kReduceScatter) most = StagedPart();

    for (; round.at < whole; round.at += most) {
      round.bytes = std::min(most, whole - round.at);
      for (int rank = 0; rank < ranks_ && !round.staged(); ++rank) {
        round.inputs[rank] = call.peers->data[rank] + call.offset + round.at;
      }
      if (call.operation == Operation::kAllReduce) {
        if (one_shot) {
          OneShot(round);
        } else {
          TwoShot(round);
        }
      }
      if (call.operation == Operation::kReduce) ReduceToRoot(round);
      if (call.operation == Operation::kReduceScatter) ReduceScatter(round);
      if (call.operation == Operation::kAllGather) AllGather(round);
      if (call.operation == Operation::kBroadcast) Broadcast(round);
    }
  }

  std::size_t StagedPart() const { return kStagingBytes / ranks_ / kSliceUnit * kSliceUnit; }

  void Barrier(const Collective& call, const Stream& stream) {
    last_barrier_ = pads_.BarrierIn(call.part_of.value_or(call.operation), stream);
  }
  void Barrier(const Round& round) { Barrier(round.call, round.stream); }

  static void Copy(const Round& round, std::byte* to, const std::byte* from) {
    const Piece piece = {to, from, round.bytes};
    CopyPieces({&piece, 1}, round.stream);
  }

  // After this, every rank's input can be read. One that is symmetric is there already.
  void ExposeInput(const Round& round) {
    Copy(round, round.inputs[rank_], round.in());
    Barrier(round);
  }

  static void Reduce(const Round& round, std::byte* out, std::size_t offset, std::size_t bytes) {
    std::vector<const std::byte*> sources(round.inputs.begin(), round.inputs.end());
    for (const std::byte*& source : sources) source += offset;
    const DType dtype = round.call.dtype;
    kernels::gpu::ReduceSources(out, sources, static_cast<std::int64_t>(bytes / SizeOf(dtype)),
                                dtype, FoldOf(round.call.op), round.stream);
  }

  void OneShot(const Round& round) {
    // A symmetric input must stay as it is until the others have read it.
    std::byte* result = round.staged() ? round.out() : staging_[rank_];
    ExposeInput(round);
    Reduce(round, result, 0, round.bytes);
    Barrier(round);
    Copy(round, round.out(), result);
  }

  void TwoShot(const Round& round) {
    const std::size_t slice = (round.bytes / ranks_ / kSliceUnit + 1) * kSliceUnit;
    std::vector<Piece> slices;
    for (int rank = 0; rank < ranks_; ++rank) {
      const std::size_t begin = std::min(rank * slice, round.bytes);
      slices.push_back(
          {round.out() + begin, round.inputs[rank] + begin, std::min(slice, round.bytes - begin)});
    }
    const std::size_t own = slices[rank_].to - round.out();
    ExposeInput(round);
    Reduce(round, round.inputs[rank_] + own, own, slices[rank_].bytes);
    Barrier(round);
    CopyPieces(slices, round.stream);
    Barrier(round);
  }

  void ReduceToRoot(const Round& round) {
    ExposeInput(round);
    if (rank_ == round.call.root) Reduce(round, round.out(), 0, round.bytes);
    Barrier(round);
  }

  void ReduceScatter(const Round& round) {
    const std::size_t stride = round.staged() ? StagedPart() : round.whole();
    std::vector<Piece> parts(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      parts[rank] = {round.inputs[rank_] + rank * stride, round.in() + rank * round.whole(),
                     round.bytes};
    }
    CopyPieces(parts, round.stream);
    Barrier(round);
    Reduce(round, round.out(), rank_ * stride, round.bytes);
    Barrier(round);
  }

  void AllGather(const Round& round) {
    std::vector<Piece> parts(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      parts[rank] = {round.out() + rank * round.whole(), round.inputs[rank], round.bytes};
    }
    ExposeInput(round);
    CopyPieces(parts, round.stream);
    Barrier(round);
  }

  void Broadcast(const Round& round) {
    const int root = round.call.root;
    if (rank_ == root) {
      ExposeInput(round);
    } else {
      Barrier(round);
    }
    if (rank_ != root) Copy(round, round.out(), round.inputs[root]);
    Barrier(round);
  }

  void AllToAll(const Collective& call, const Stream& stream) {
    const PartSizes& sizes = *call.sizes;
    const StagedAllToAll plan(sizes, rank_, kStagingBytes);
    std::vector<Piece> pieces = {{call.out + sizes.OutputOffset(rank_, rank_),
                                  call.in + sizes.InputOffset(rank_, rank_),
                                  sizes.Bytes(rank_, rank_)}};
    const auto copy = [&] {
      CopyPieces(pieces, stream);
      pieces.clear();
      Barrier(call, stream);
    };
    if (plan.rounds() == 0) copy();
    for (std::size_t round = 0; round < plan.rounds(); ++round) {
      for (const StagedAllToAll::Copy& piece : plan.ToStage(round)) {
        pieces.push_back(
            {staging_[rank_] + piece.in_stage, call.in + piece.in_tensor, piece.bytes});
      }
      copy();
      for (const StagedAllToAll::Copy& piece : plan.FromStages(round)) {
        pieces.push_back(
            {call.out + piece.in_tensor, staging_[piece.rank] + piece.in_stage, piece.bytes});
      }
      copy();
    }
  }

  // Here a rank does write the others' memory, but still only between two barriers.
  void RunMulticast(const Collective& call, const Stream& stream) {
    std::byte* const all = call.peers->multicast + call.offset;
    const std::size_t whole = call.count * SizeOf(call.dtype);
    const auto move = [&](std::byte* to, bool to_all, const std::byte* from, std::size_t bytes) {
      const bool sums = call.operation != Operation::kAllGather;
      Barrier(call, stream);
      kernels::gpu::Multicast({to, from, bytes, to_all, sums, call.dtype, pads_.status()}, stream);
      Barrier(call, stream);
    };
    if (call.operation == Operation::kAllGather) {
      move(all + rank_ * whole, /*to_all=*/true, call.in, whole);
    } else if (call.operation == Operation::kReduce) {
      move(call.out, /*to_all=*/false, all, rank_ == call.root ? whole : 0);
    } else if (call.algorithm == CollectiveAlgorithm::kMulticast) {
      const std::size_t slice = RoundUp(DivideUp<std::size_t>(whole, ranks_), kSliceUnit);
      const std::size_t begin = std::min(rank_ * slice, whole);
      move(all + begin, /*to_all=*/true, all + begin, std::min(slice, whole - begin));
    } else {
      // An input must stay as it is until the others have read it.
      for (std::size_t at = 0; at < whole; at += kStagingBytes) {
        const Piece result = {call.out + at, staging_[rank_], std::min(kStagingBytes, whole - at)};
        move(staging_[rank_], /*to_all=*/false, all + at, result.bytes);
        CopyPieces({&result, 1}, stream);
      }
    }
  }

  const int rank_;
  const int ranks_;
  std::unique_ptr<SharedBlock> block_;
  std::vector<std::shared_ptr<Storage>> mappings_;
  std::vector<std::byte*> staging_;  // By rank.
  StreamPoint last_;
  WorkOutcome last_barrier_;  // It fails if an earlier one did.
  SignalPads pads_;           // Last, so that it waits for the work before the staging goes.
};

}  // namespace

std::unique_ptr<DeviceTransport> MakeIpcTransport(Group& group, Place place) {
  return std::make_unique<IpcTransport>(group.local(), place.device());
}

}  // namespace paddle_lite::distributed
