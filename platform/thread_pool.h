// Running the library's CPU work on the application's threads.
#pragma once

#include <functional>

#include "export.h"

namespace paddle_lite {

// Both are called on the thread that makes a large CPU copy, fill, cast, norm or matmul, and so on
// several threads at once if the application makes such calls at once.
struct ThreadPoolCallbacks {
  // How many threads a call from this thread may use. With 1 it runs on its caller alone, which is
  // the answer inside the pool's own work. With 0 it runs on the library's threads.
  std::function<int()> num_threads = {};

  // Calls `work` once on each of `threads` threads, best with the caller's among them, and returns
  // when all those calls have. More or fewer calls do no harm, and `work` never throws. If this
  // throws a std::exception, with no call of `work` left running, the caller does the rest.
  std::function<void(int threads, const std::function<void()>& work)> run = {};
};

// Lends the library a pool in place of its own threads, or with no callbacks takes it back. A call
// still uses no more threads than --paddle_num_threads allows, and gives the same bits. A forked
// child starts with no pool.
//
// It waits for the calls that are using the earlier pool, so that can be destroyed afterwards.
// Throws kInvalidArgument if only one callback is set, and kPreconditionNotMet inside a callback.
PADDLE_LITE_API void SetThreadPool(ThreadPoolCallbacks pool);

}  // namespace paddle_lite
