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

// Throws the message of the first rank that has one, after `prefix(rank)`.
void ThrowFirstRefusal(const std::vector<Refusal>& all, FunctionRef<std::string(int rank)> prefix);

// Runs `step`, and then throws on every rank if it threw on any. `gather` gives every rank's
// Refusal, in rank order. A rank that failed throws its own exception, and the others do
// ThrowFirstRefusal.
void FailTogether(FunctionRef<void()> step,
                  FunctionRef<std::vector<Refusal>(const Refusal&)> gather,
                  FunctionRef<std::string(int rank)> prefix);

}  // namespace paddle_lite::distributed
