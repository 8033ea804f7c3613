#include "framework/distributed/group/background_work.h"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// Under ProcessLock::kLeaf.
constinit int count = 0;
constinit int counted_at_depth = 0;

// Exit handlers run in reverse, and CUDA adds its own as it starts. So the first work that uses a
// device adds ours once more.
constinit std::array<std::atomic<bool>, 2> has_exit_handler = {};

int AddToCount(int change) {
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  if (counted_at_depth != ForkDepth()) count = 0;
  counted_at_depth = ForkDepth();
  return count += change;
}

}  // namespace

BackgroundWork::BackgroundWork(bool uses_device) {
  if (!has_exit_handler[uses_device ? 1 : 0].exchange(true)) std::atexit(WaitForAll);
  AddToCount(1);
}

BackgroundWork::~BackgroundWork() { AddToCount(-1); }

void BackgroundWork::WaitForAll() {
  while (AddToCount(0) > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace paddle_lite::distributed
