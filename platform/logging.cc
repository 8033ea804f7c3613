#include "platform/logging.h"

#include <cstdio>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "platform/base/lazy.h"
#include "platform/base/log.h"
#include "platform/os/fork.h"

namespace paddle_lite {
namespace {

// Needs kLeaf.
std::shared_ptr<const LogCallback>& Sink() {
  static constinit Lazy<std::shared_ptr<const LogCallback>> sink;
  return sink.Get([] { return new std::shared_ptr<const LogCallback>; });
}

}  // namespace

void SetLogCallback(LogCallback callback) {
  std::shared_ptr<const LogCallback> shared;
  if (callback) shared = std::make_shared<const LogCallback>(std::move(callback));
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  Sink().swap(shared);
}

void Log(LogLevel level, std::string_view message) noexcept try {
  std::unique_lock lock(ProcessMutex(ProcessLock::kLeaf));
  const std::shared_ptr<const LogCallback> callback = Sink();
  lock.unlock();
  if (callback) {
    (*callback)(level, message);
  } else if (level != LogLevel::kDebug) {
    std::fprintf(stderr, "paddle_lite: %.*s\n", static_cast<int>(message.size()), message.data());
  }
} catch (...) {
  // Logging happens in destructors and half-way through a pool's bookkeeping.
}

void TryLog(LogLevel level, FunctionRef<std::string()> compose) noexcept try {
  Log(level, compose());
} catch (const std::bad_alloc&) {
  return;
}

}  // namespace paddle_lite
