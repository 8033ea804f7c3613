// How messages, --collective_backend and Python spell the enums of process_group.h.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "framework/distributed/process_group.h"

namespace paddle_lite::distributed {

template <typename Enum>
struct Named {
  Enum value;
  std::string_view name;
};

inline constexpr auto kReduceOpNames = std::to_array<Named<ReduceOp>>({
    {ReduceOp::kSum, "sum"},
    {ReduceOp::kAverage, "average"},
    {ReduceOp::kMin, "min"},
    {ReduceOp::kMax, "max"},
    {ReduceOp::kProduct, "product"},
    {ReduceOp::kBitwiseAnd, "bitwise_and"},
    {ReduceOp::kBitwiseOr, "bitwise_or"},
    {ReduceOp::kBitwiseXor, "bitwise_xor"},
});

inline constexpr auto kAlgorithmNames = std::to_array<Named<CollectiveAlgorithm>>({
    {CollectiveAlgorithm::kAuto, "auto"},
    {CollectiveAlgorithm::kOneShot, "one_shot"},
    {CollectiveAlgorithm::kTwoShot, "two_shot"},
    {CollectiveAlgorithm::kMulticast, "multicast"},
    {CollectiveAlgorithm::kMulticastOneShot, "multicast_one_shot"},
});

inline constexpr auto kBackendNames = std::to_array<Named<CollectiveBackend>>({
    {CollectiveBackend::kAuto, "auto"},
    {CollectiveBackend::kSymmetric, "symmetric"},
    {CollectiveBackend::kMpi, "mpi"},
    {CollectiveBackend::kNccl, "nccl"},
    {CollectiveBackend::kCallbacks, "callbacks"},
});

template <typename Enum, std::size_t kCount>
std::string_view NameIn(const std::array<Named<Enum>, kCount>& names, Enum value) {
  const auto* found = std::ranges::find(names, value, &Named<Enum>::value);
  return found == names.end() ? "unknown" : found->name;
}

inline std::string_view NameOf(ReduceOp op) { return NameIn(kReduceOpNames, op); }
inline std::string_view NameOf(CollectiveAlgorithm way) { return NameIn(kAlgorithmNames, way); }
inline std::string_view NameOf(CollectiveBackend backend) { return NameIn(kBackendNames, backend); }

}  // namespace paddle_lite::distributed
