#include "framework/distributed/calls/collective_request.h"

#include "framework/distributed/calls/multicast_rules.h"
#include "framework/distributed/group/option_names.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using enum Operation;

void CheckReducible(std::string_view name, DType dtype, ReduceOp op) {
  using enum ReduceOp;
  RefuseStorageOnly(name, dtype);
  if (op == kSum) return;
  if (op > kBitwiseXor) {
    Fail(ErrorCode::kInvalidArgument, name, " has no reduction ", static_cast<int>(op), ".");
  }
  const bool floating = IsFloating(PartOf(dtype));
  if (op == kAverage && !floating) {
    Fail(ErrorCode::kInvalidArgument, name, " cannot average ", dtype, ". Sum it and divide.");
  }
  if (IsBitwise(op) && floating) {
    Fail(ErrorCode::kInvalidArgument, name, " cannot take the ", NameOf(op), " of ", dtype,
         ". A bitwise reduction needs integers or bool.");
  }
  if (IsComplex(dtype) && (op == kMin || op == kMax)) {
    Fail(ErrorCode::kInvalidArgument, name, " cannot take the ", op == kMin ? "minimum" : "maximum",
         " of ", dtype,
         ", which has no order. Sum or average it, or reduce its moduli as a real tensor.");
  }
  if (IsComplex(dtype) && op == kProduct) {
    Fail(ErrorCode::kInvalidArgument, name, " cannot take the product of ", dtype,
         ". Join the ranks' tensors, and multiply them.");
  }
}

bool SplitsInput(Operation operation) {
  return operation == kReduceScatter || operation == kScatter || operation == kAllToAll;
}

bool JoinsOutput(Operation operation) {
  return operation == kAllGather || operation == kGather || operation == kAllToAll;
}

void CheckOptionsApply(const CollectiveRequest& request) {
  const std::string_view name = NameOf(request.operation);
  const bool splits = SplitsInput(request.operation);
  const bool joins = JoinsOutput(request.operation);
  if (!splits && !joins && request.options.dim != 0) {
    Fail(ErrorCode::kInvalidArgument, name, " works on the whole tensor, and takes no dim.");
  }
  if (!splits && !request.options.input_parts.empty()) {
    Fail(ErrorCode::kInvalidArgument, name, " does not split its input, and takes no input_parts.");
  }
  if (!joins && !request.options.output_parts.empty()) {
    Fail(ErrorCode::kInvalidArgument, name,
         " does not join its output, and takes no output_parts.");
  }
}

void CheckAlike(std::string_view name, const Tensor& input, const Tensor& output) {
  if (output.place() == input.place() && output.dtype() == input.dtype()) return;
  Fail(ErrorCode::kInvalidArgument, name, "'s input is ", input.dtype(), " on ", input.place(),
       ", but its output is ", output.dtype(), " on ", output.place(), ".");
}

const Stream& StreamOfCall(Group& group, std::string_view name, Place place,
                           const std::optional<Stream>& stream) {
  const Stream& chosen = KernelStream(place, stream);
  if (!is_gpu_place(place)) return chosen;
  group.BackendFor(place);  // Throws if there is none.
  if (group.device().place().value_or(place) != place) {
    Fail(ErrorCode::kInvalidArgument, "This rank's device in the group is ",
         *group.device().place(), ", but ", name, " was given a tensor on ", place, ".");
  }
  return chosen;
}

}  // namespace

CheckedRequest::CheckedRequest(Group& group, const CollectiveRequest& request) {
  const Operation operation = request.operation;
  const std::string_view name = NameOf(request.called());
  if (request.root < 0 || request.root >= group.size()) {
    Fail(ErrorCode::kOutOfRange, name, "'s root is ", request.root, ", but the ranks are 0 to ",
         group.size() - 1, ".");
  }
  const bool is_root = group.rank() == request.root;
  if (is_root || (operation != kBroadcast && operation != kScatter)) input = &request.input;
  if (is_root ? operation != kBroadcast : operation != kReduce && operation != kGather) {
    output = &request.output;
  }
  const Tensor& any = input != nullptr ? *input : *output;
  stream = &StreamOfCall(group, name, any.place(), request.options.stream);
  if (operation == kAllReduce || operation == kReduce || operation == kReduceScatter) {
    RefusePinned(any, "The tensor to reduce");
    CheckReducible(name, any.dtype(), request.op);
  }
  if (output != nullptr) CheckWritable(*output, "The output");
  CheckOptionsApply(request);
  const bool splits = SplitsInput(operation) && input != nullptr;
  const bool joins = JoinsOutput(operation) && output != nullptr;
  if (splits || joins) Divide(group, request, splits, joins);
  if (IsMulticast(request.options.algorithm)) CheckMulticastCall(group, request, *this);
}

void CheckedRequest::Divide(const Group& group, const CollectiveRequest& request, bool splits,
                            bool joins) {
  const std::string_view name = NameOf(request.operation);
  CheckReadable(*input);
  CheckAlike(name, *input, *output);
  const Parts::Call call = {name, group.rank(), group.size(), request.options.dim};
  const std::vector<std::int64_t>& sent = request.options.input_parts;
  const std::vector<std::int64_t>& received = request.options.output_parts;
  if (splits) {
    input_parts.emplace(call, "input", input->dims(), sent, joins ? nullptr : &output->dims());
  }
  if (joins) {
    output_parts.emplace(call, "output", output->dims(), received,
                         splits ? nullptr : &input->dims());
  }
}

}  // namespace paddle_lite::distributed
