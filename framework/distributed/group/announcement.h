// What each rank says it is about to do, so that all can check that they agree.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "framework/distributed/group/refusal.h"
#include "framework/distributed/process_group.h"

namespace paddle_lite::distributed {

enum class Operation : std::uint8_t {
  kBarrier,
  kAllReduce,
  kReduce,
  kReduceScatter,
  kAllGather,
  kBroadcast,
  kRendezvous,
  kAllGatherMatmul,
  kMatmulReduceScatter,
  kGlobalNorm,
  kSubgroup,
  kSaveState,
  kLoadState,
  kGather,
  kScatter,
  kAllToAll,
  kSend,
  kRecv,
  kMulticastPointer,
};

std::string_view NameOf(Operation operation);

// What must be equal on every rank. It fits a cache line beside a counter.
struct CallSignature {
  Operation operation = Operation::kBarrier;
  ReduceOp op = ReduceOp::kSum;
  DType dtype = DType::kUInt8;
  CollectiveAlgorithm algorithm = CollectiveAlgorithm::kAuto;
  bool on_device = false;
  bool refused = false;
  std::int16_t dim = 0;
  std::int32_t root = 0;
  // 1 if the ranks' shapes may differ, and are compared afterwards. A word, so there is no padding.
  std::int32_t uneven = 0;
  std::uint64_t dims_hash = 0;
  std::uint64_t buffer_id = 0;  // Of the symmetric buffer that the input lies in, or 0.
  std::int64_t buffer_offset = 0;

  friend bool operator==(const CallSignature&, const CallSignature&) = default;
};

// Trivially copyable. `dims` serves only to explain a disagreement.
struct Announcement {
  Announcement() = default;
  Announcement(Operation operation, const Shape& shape, DType dtype, Place place);

  CallSignature signature;
  // 1 if another group has a call in progress on this call's stream. A word, so there is no
  // padding.
  std::uint64_t shares_stream = 0;
  Shape dims;
};

struct RankAnnouncement {
  const Announcement* announcement;
  const Refusal* refusal;  // It counts only if the signature is `refused`.
  int name = -1;           // For messages, if it is not the position.
};

// Unlike a refusal, it closes the group.
class DisagreementError : public Error {
 public:
  using Error::Error;
};

// Both sides, with the ranks' numbers.
std::string DescribeDisagreement(int rank, const Announcement& call, int other_rank,
                                 const Announcement& other_call);

// Throws the first rank's refusal, or else both sides of the first disagreement, if there is
// either. `all` is in rank order.
void CheckAgreement(std::span<const RankAnnouncement> all);

}  // namespace paddle_lite::distributed
