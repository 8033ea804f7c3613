// The two functions of a torch.cuda.CUDAPluggableAllocator, for paddle_lite.torch.use_arena.
// PyTorch asks them for whole segments, and expects what cudaMalloc and cudaFree do.
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "memory/internal.h"
#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/spellings.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

thread_local std::optional<memory::Arena> torch_arena;
thread_local std::string last_refusal;

// PyTorch may free one after static objects have gone.
struct Segments {
  std::mutex mutex;
  std::unordered_map<void*, memory::Allocation> by_address;
};
Segments& AllSegments() {
  static constinit Lazy<Segments> segments;
  return segments.Get([] { return new Segments; });
}

void* AllocateSegment(std::size_t bytes, int device) {
  if (!torch_arena || torch_arena->place() != CUDAPlace(device)) {
    Fail(ErrorCode::kPreconditionNotMet, "This thread is not inside use_arena for cuda:", device,
         ".");
  }
  memory::Allocation segment = memory::AllocForAnyStream(*torch_arena, bytes);
  void* address = segment.ptr();
  Segments& segments = AllSegments();
  const std::lock_guard lock(segments.mutex);
  segments.by_address.emplace(address, std::move(segment));
  return address;
}

void FreeSegment(void* address, int device) {
  if (cuda::IsGone()) return;
  cuda::SynchronizeDevice(device);
  Segments& segments = AllSegments();
  const std::lock_guard lock(segments.mutex);
  segments.by_address.erase(address);
}

}  // namespace

void BindTorchAllocator(nb::module_& module) {
  module.def(
      "_set_torch_arena",
      [](std::optional<memory::Arena> arena) {
        return std::exchange(torch_arena, std::move(arena));
      },
      "arena"_a.none(), "Chooses the arena of this thread's segments, and returns the one before.");
  module.def(
      "_take_torch_refusal", [] { return SpellAsPython(std::exchange(last_refusal, {})); },
      "Why this thread's last segment was refused, if it was.");
}

}  // namespace paddle_lite::python

// Null makes PyTorch free what it has cached, try again, and then raise its own error.
extern "C" [[gnu::visibility("default")]] void* paddle_lite_torch_alloc(
    std::size_t bytes, int device, CUstream_st* /*stream*/) noexcept {
  namespace python = paddle_lite::python;
  try {
    python::last_refusal.clear();
    return python::AllocateSegment(bytes, device);
  } catch (const paddle_lite::Error& error) {
    python::last_refusal = error.what();
  } catch (const std::exception&) {
    // The heap is full, so there is no room for a reason.
  }
  return nullptr;
}

// A segment that a stream may still touch is kept.
extern "C" [[gnu::visibility("default")]] void paddle_lite_torch_free(
    void* address, std::size_t /*bytes*/, int device, CUstream_st* /*stream*/) noexcept {
  try {
    paddle_lite::python::FreeSegment(address, device);
  } catch (const std::exception& error) {
    paddle_lite::Log(paddle_lite::LogLevel::kError, error.what());
  }
}
