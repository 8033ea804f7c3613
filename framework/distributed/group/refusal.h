// An error as it travels to the other ranks.
#pragma once

#include <array>
#include <exception>
#include <string>
#include <vector>

#include "platform/error.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// Trivially copyable.
struct Refusal {
  Refusal() = default;
  explicit Refusal(const std::exception& error);

  // True for a rank that has not failed.
  bool empty() const { return message[0] == '\0'; }

  ErrorCode code = ErrorCode::kInvalidArgument;
  std::array<char, 444> message = {};
};

// Runs `step`, and then throws on every rank if it threw on any. `gather` gives every rank's
// Refusal, in rank order. A rank that failed throws its own exception, and the others the first
// such rank's message, after `prefix(rank)`.
void FailTogether(FunctionRef<void()> step,
                  FunctionRef<std::vector<Refusal>(const Refusal&)> gather,
                  FunctionRef<std::string(int rank)> prefix);

}  // namespace paddle_lite::distributed
