#include "framework/distributed/calls/multicast_rules.h"

#include "framework/distributed/group/option_names.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

using enum Operation;

void CheckMulticastPlace(const Group& group, Place place) {
  const auto fail = [](const auto&... why) {
    Fail(ErrorCode::kUnavailable, "Multicast is not available: it needs ", why...);
  };
  if (!is_gpu_place(place)) fail("tensors on devices, not on ", place, ".");
  if (group.size() == 1) fail("at least two ranks.");
  if (!group.on_one_machine()) fail("a group on one machine.");
  if (group.BackendFor(place) != CollectiveBackend::kSymmetric) {
    fail("the symmetric backend, and this group's is ", NameOf(group.BackendFor(place)), ".");
  }
}

void CheckMulticastCall(const Group& group, const CollectiveRequest& request,
                        const CheckedRequest& checked) {
  const Operation operation = request.operation;
  const CollectiveAlgorithm algorithm = request.options.algorithm;
  const bool has_plain_form = operation == kReduce || operation == kAllGather;
  if (operation != kAllReduce &&
      (!has_plain_form || algorithm != CollectiveAlgorithm::kMulticast)) {
    Fail(ErrorCode::kInvalidArgument, NameOf(operation), " has no ", NameOf(algorithm),
         " algorithm.");
  }
  CheckMulticastPlace(group, request.input.place());
  if (operation == kAllGather) {
    if (checked.output_parts->equal()) return;
    Fail(ErrorCode::kInvalidArgument, "A multicast AllGather takes only equal parts.");
  }
  const DType dtype = request.input.dtype();
  if (dtype != DType::kFloat32 && dtype != DType::kFloat16 && dtype != DType::kBFloat16) {
    Fail(ErrorCode::kInvalidArgument, "Multicast sums float32, float16 and bfloat16, not ", dtype,
         ".");
  }
  if (request.op != ReduceOp::kSum) {
    Fail(ErrorCode::kInvalidArgument, "Multicast has only the sum, and no ", NameOf(request.op),
         ".");
  }
}

void CheckMulticastMemory(const CollectiveRequest& request, const FlatTensors& flat,
                          const PeerBuffers* peers) {
  const std::string_view name = NameOf(request.operation);
  const std::string_view role = request.operation == kAllGather ? "output" : "tensor";
  if (&flat.output() != &request.output) {
    Fail(
        ErrorCode::kInvalidArgument, "A multicast ", name, " needs a contiguous ", role,
        request.operation == kAllGather
            ? " that joins on its first dimension, and overlaps the input only as this rank's part."
            : ".");
  }
  if (peers == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "A multicast ", name, " needs its ", role,
         " to be from SymmetricEmpty, after a Rendezvous on this group.");
  }
  constexpr std::size_t kUnit = kernels::gpu::kMulticastUnit;
  if ((Address(flat.in().data) | Address(flat.out().data) | flat.input().nbytes()) % kUnit != 0) {
    Fail(ErrorCode::kInvalidArgument, "Multicast moves whole words of ", kUnit, " bytes, so ", name,
         "'s tensors must start at a multiple of that, and its ", flat.input().nbytes(),
         " bytes must be one.");
  }
}

}  // namespace paddle_lite::distributed
