// The kernels that collectives are built from. Only the one that signals waits for other ranks, and
// it takes one block, so no collective needs its blocks to be resident together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "framework/kernels/reduction.h"
#include "platform/stream.h"

namespace paddle_lite::kernels::gpu {

inline constexpr int kMaxRanks = 32;
// As many as leave room for the rest of a SignalStatus in the smallest page.
inline constexpr int kFailureSlots = 256;

// Pinned memory through which a group's signalling kernels and the host talk.
struct SignalStatus {
  std::uint32_t stop[kMaxRanks];  // The host sets it to end waits for that rank.
  // Set by the first kernel to give up. Later ones then signal nothing, so no rank trusts this one.
  std::uint64_t failure;
  // The host advances it while its process runs. A device does not stop with a suspended process,
  // so a wait times out only when it has lasted long enough by this clock too.
  std::uint64_t host_time_ns;
  // Which kernels gave up or were skipped: at `number % kFailureSlots`, the least such number, or
  // 0.
  std::uint64_t first_failed[kFailureSlots];
};

// Counters only go up, and may wrap.
struct SignalStep {
  const std::uint32_t* before;  // If not null, it must reach `before_value` first.
  std::uint32_t* set;           // Gets `value`, after the stream's earlier work.
  const std::uint32_t* after;   // If not null, it must then reach `value`.
};

struct SignalPlan {
  SignalStep steps[kMaxRanks];  // By rank. One without `set` is skipped.
  std::uint32_t before_value;
  std::uint32_t value;
  std::uint64_t timeout_ns;
  SignalStatus* status;
  // A kernel that gives up stores this, with the rank and perhaps kTimedOut, in `failure`.
  std::uint64_t label;
  std::uint64_t number;  // Of this kernel among those that share `status`, from 1.
};
inline constexpr std::uint64_t kRankBits = 0x7F;
inline constexpr std::uint64_t kTimedOut = 0x80;

void Signal(const SignalPlan& plan, const Stream& stream);

// Reduces `count` elements of the sources, in their order. `out` may be one of them.
void ReduceSources(std::byte* out, std::span<const std::byte* const> sources, std::int64_t count,
                   DType dtype, Fold op, const Stream& stream);

struct Piece {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;
};
// At most kMaxRanks copies at once.
void CopyPieces(std::span<const Piece> pieces, const Stream& stream);

// Loading a kernel at its first launch may wait for one that is spinning, so do this beforehand.
void LoadCollectiveKernels(int device);

}  // namespace paddle_lite::kernels::gpu
