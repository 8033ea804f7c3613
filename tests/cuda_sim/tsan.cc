#include "tests/cuda_sim/tsan.h"

#include <cinttypes>
#include <cstdio>

// Weak, so that they are null in a program without ThreadSanitizer.
extern "C" {
[[gnu::weak]] void __tsan_acquire(const void* address);
[[gnu::weak]] void __tsan_release(const void* address);
[[gnu::weak]] void __tsan_read_range(void* address, std::ptrdiff_t size);
[[gnu::weak]] void __tsan_write_range(void* address, std::ptrdiff_t size);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_set_fiber_name(void* fiber, const char* name);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);  // Reads too.
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
}

namespace cuda_sim::tsan {
namespace {

constexpr unsigned kSwitchWithoutSync = 1;

// A fiber costs as much as a thread, and a program may go through any number of streams.
constexpr std::size_t kMaxFibers = 64;

void Hide() {
  if (!IsActive()) return;
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
}

void Show() {
  if (!IsActive()) return;
  AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

}  // namespace

bool IsActive() { return __tsan_create_fiber != nullptr; }

Hidden::Hidden() { Hide(); }

Hidden::~Hidden() { Show(); }

void Acquire(const void* token) {
  if (IsActive()) __tsan_acquire(token);
}

void Release(const void* token) {
  if (IsActive()) __tsan_release(token);
}

void Report(Access access) {
  if (!IsActive()) return;
  const auto report = access.kind == Access::kRead ? __tsan_read_range : __tsan_write_range;
  report(reinterpret_cast<void*>(access.range.begin),
         static_cast<std::ptrdiff_t>(access.range.size));
}

void Reveal(const std::function<void()>& body) {
  Show();
  body();
  Hide();
}

void Fibers::Run(StreamId stream, const std::function<void()>& body) {
  if (!IsActive()) return;
  if (fibers_.size() > kMaxFibers) Clear();
  void*& fiber = fibers_[stream];
  if (fiber == nullptr) {
    fiber = __tsan_create_fiber(0);
    char name[40];
    std::snprintf(name, sizeof(name), "CUDA stream %#" PRIxPTR, stream);
    __tsan_set_fiber_name(fiber, name);
  }
  void* thread = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(fiber, kSwitchWithoutSync);
  body();
  __tsan_switch_to_fiber(thread, kSwitchWithoutSync);
}

void Fibers::Clear() {
  for (const auto& [stream, fiber] : fibers_) __tsan_destroy_fiber(fiber);
  fibers_.clear();
}

}  // namespace cuda_sim::tsan
