#include "framework/distributed/group/refusal.h"

#include <string_view>

#include "platform/internal.h"

namespace paddle_lite::distributed {

Refusal::Refusal(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  code = ours != nullptr ? ours->code() : ErrorCode::kExternal;
  const std::string_view text = *error.what() != '\0' ? error.what() : "It gave no reason.";
  text.copy(message.data(), message.size() - 1);
}

void ThrowFirstRefusal(const std::vector<Refusal>& all, FunctionRef<std::string(int rank)> prefix) {
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (!all[rank].empty()) Fail(all[rank].code, prefix(rank), all[rank].message.data());
  }
}

void FailTogether(FunctionRef<void()> step,
                  FunctionRef<std::vector<Refusal>(const Refusal&)> gather,
                  FunctionRef<std::string(int rank)> prefix) {
  std::exception_ptr failure;
  Refusal mine;
  try {
    step();
  } catch (const std::exception& error) {
    failure = std::current_exception();
    mine = Refusal(error);
  }
  const std::vector<Refusal> all = gather(mine);
  if (failure) std::rethrow_exception(failure);
  ThrowFirstRefusal(all, prefix);
}

}  // namespace paddle_lite::distributed
