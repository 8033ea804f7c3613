#pragma once

#include <cstddef>

#include "platform/base/function_ref.h"
#include "platform/os/lent_pool.h"

namespace paddle_lite {

// --paddle_num_threads, or this rank's share of the cores.
int ThreadCount();

// Runs task(0) to task(count - 1) on up to ParallelForThreads(), starting them in order. After a
// task throws, the rest are skipped and the first exception is rethrown.
//
// The threads are the application's if it has lent a pool and ThreadChoice allows that. Otherwise
// they are the caller and our workers, or the caller alone while the workers serve another call.
void ParallelFor(std::size_t count, FunctionRef<void(std::size_t)> task);

// The most threads that this thread's ParallelFor would run on now.
int ParallelForThreads();

// ParallelFor with a thread for each task, whatever ThreadCount() is: for tasks that mostly wait,
// as on a disk. The caller's is one of them, and it makes do if others cannot be started.
void RunOnNewThreads(std::size_t count, FunctionRef<void(std::size_t)> task);

}  // namespace paddle_lite
