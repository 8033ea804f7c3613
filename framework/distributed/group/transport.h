#pragma once

#include <cstddef>
#include <cstdint>

#include "framework/distributed/group/announcement.h"
#include "framework/distributed/group/part_sizes.h"
#include "framework/kernels/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

class PeerBuffers;

// A collective on contiguous memory whose arguments are known to be good.
//
//                   `in` has        `out` has
//   kAllReduce      count           the same memory
//   kReduce         count           count, used only on the root. It may be the same memory
//   kBroadcast      count, used     count, used only on the others. It may be the same memory
//                   only on the root
//   kReduceScatter  count x ranks   count, not overlapping `in`
//   kAllGather      count           count x ranks, not overlapping `in`, except that in shared
//                                   memory `in` may be this rank's part of it
//   kAllToAll       as in `sizes`   as in `sizes`, not overlapping `in`
//   kBarrier        nothing         nothing
//
// The dtype is never complex, and one that IsStorageOnly is never reduced. kAverage comes only with
// floating dtypes, and a bitwise reduction never. For bool, a sum is "any". Minimum and maximum
// give NaN if any rank has one, and integers wrap.
struct Collective {
  Operation operation = Operation::kBarrier;
  std::byte* out = nullptr;
  const std::byte* in = nullptr;
  std::int64_t count = 0;  // Elements. It is 0 only for a barrier.
  DType dtype = DType::kUInt8;
  ReduceOp op = ReduceOp::kSum;
  int root = 0;
  CollectiveAlgorithm algorithm = CollectiveAlgorithm::kAuto;
  // If not null, every rank's `in` lies `offset` bytes into its buffer here. For multicast they
  // are connected, and of an all-gather it is `out` that lies there.
  PeerBuffers* peers = nullptr;
  std::size_t offset = 0;
  // For messages, where no announcement names the application's call.
  std::optional<Operation> part_of = std::nullopt;
  // If not null, it is set if any rank's announcement has `shares_stream`.
  bool* any_shares_stream = nullptr;
  const PartSizes* sizes = nullptr;  // For kAllToAll, whose `count` is their sum.
};

inline bool IsMulticast(CollectiveAlgorithm algorithm) {
  return algorithm == CollectiveAlgorithm::kMulticast ||
         algorithm == CollectiveAlgorithm::kMulticastOneShot;
}

inline bool IsBitwise(ReduceOp op) {
  return op == ReduceOp::kBitwiseAnd || op == ReduceOp::kBitwiseOr || op == ReduceOp::kBitwiseXor;
}

inline kernels::Fold FoldOf(ReduceOp op) {
  switch (op) {
    case ReduceOp::kSum:
      break;
    case ReduceOp::kAverage:
      return kernels::Fold::kAverage;
    case ReduceOp::kMin:
      return kernels::Fold::kMin;
    case ReduceOp::kMax:
      return kernels::Fold::kMax;
    case ReduceOp::kProduct:
      return kernels::Fold::kProduct;
    case ReduceOp::kBitwiseAnd:
      return kernels::Fold::kAnd;
    case ReduceOp::kBitwiseOr:
      return kernels::Fold::kOr;
    case ReduceOp::kBitwiseXor:
      return kernels::Fold::kXor;
  }
  return kernels::Fold::kSum;
}

// Moves host memory among a group's ranks. It has finished when it returns.
class HostTransport {
 public:
  virtual ~HostTransport() = default;

  // With an `announcement`, first does CheckAgreement with the other ranks' and writes no output if
  // that throws. `refusal` goes with a refused announcement.
  virtual void Run(const Collective& collective, const Announcement* announcement,
                   const Refusal* refusal) = 0;
};

// Moves one device's memory. The ranks have already agreed on the call, and the caller has ordered
// `stream` after earlier use of the tensors. Successive calls may name different streams.
//
// After it queues work that waits for another rank, it calls NoteWaitForRanks; see Note [Frees and
// ranks]. It stops that work once GroupHealth says that a rank is gone or the group is closed.
class DeviceTransport {
 public:
  virtual ~DeviceTransport() = default;

  // Queues it and returns. If the outcome fails, `out` has no valid values.
  virtual WorkOutcome Run(const Collective& collective, const Stream& stream) = 0;
};

}  // namespace paddle_lite::distributed
