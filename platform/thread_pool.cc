#include "platform/thread_pool.h"

#include <utility>

#include "platform/base/fail.h"
#include "platform/os/lent_pool.h"

namespace paddle_lite {

void SetThreadPool(ThreadPoolCallbacks pool) {
  if ((pool.num_threads == nullptr) != (pool.run == nullptr)) {
    Fail(ErrorCode::kInvalidArgument, "SetThreadPool was given no `",
         pool.run == nullptr ? "run" : "num_threads",
         "`. Set both callbacks to lend a pool, or neither to take it back.");
  }
  if (ThreadChoiceScope::Current() == ThreadChoice::kCallerAlone) {
    Fail(ErrorCode::kPreconditionNotMet,
         "SetThreadPool was called inside the pool's own callback, and would wait for that call "
         "for good. Call it once the library has returned.");
  }
  LentPool::Replace(std::move(pool));
}

}  // namespace paddle_lite
