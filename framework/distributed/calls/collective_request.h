// A collective as the application called it, and the checks that one rank can make alone.
#pragma once

#include <optional>

#include "framework/distributed/calls/parts.h"
#include "framework/distributed/group/group.h"

namespace paddle_lite::distributed {

// A call in place has the same tensor twice.
struct CollectiveRequest {
  Operation operation;
  const Tensor& output;
  const Tensor& input;
  ReduceOp op;
  int root;
  const CollectiveOptions& options;
  // The application's call, if this is only a step of it.
  std::optional<Operation> part_of = std::nullopt;

  Operation called() const { return part_of.value_or(operation); }
};

// What one rank does with the tensors of a request that it accepts.
struct CheckedRequest {
  // Throws if this rank refuses the request.
  CheckedRequest(Group& group, const CollectiveRequest& request);

  // Null if this rank does not read the one, or does not write the other.
  const Tensor* input = nullptr;
  const Tensor* output = nullptr;
  // Of a tensor that is split or joined.
  std::optional<Parts> input_parts;
  std::optional<Parts> output_parts;
  const Stream* stream = nullptr;

 private:
  void Divide(const Group& group, const CollectiveRequest& request, bool splits, bool joins);
};

}  // namespace paddle_lite::distributed
