#include "tests/growth/heap.h"

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "platform/base/bytes.h"

// The linker puts these around the program's own code.
extern "C" const char __executable_start[];  // NOLINT
extern "C" const char etext[];

namespace paddle_lite::test {
namespace {

constinit std::atomic<std::int64_t> heap_allocations{0};
constinit std::atomic<std::int64_t> live_bytes{0};

// A block's last byte says whether it is counted.
bool& IsCounted(void* block) { return static_cast<bool*>(block)[malloc_usable_size(block) - 1]; }

void* TryAllocate(std::size_t bytes, const void* caller) noexcept {
  void* block = std::malloc(bytes + 1);
  if (block == nullptr) return nullptr;
  IsCounted(block) =
      Address(caller) >= Address(__executable_start) && Address(caller) < Address(etext);
  if (IsCounted(block)) {
    ++heap_allocations;
    live_bytes += static_cast<std::int64_t>(malloc_usable_size(block));
  }
  return block;
}

void* Allocate(std::size_t bytes, const void* caller) {
  void* block = TryAllocate(bytes, caller);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void Free(void* block) noexcept {
  if (block != nullptr && IsCounted(block)) {
    live_bytes -= static_cast<std::int64_t>(malloc_usable_size(block));
  }
  std::free(block);
}

}  // namespace

std::int64_t HeapAllocations() { return heap_allocations; }

std::int64_t HeapBytes() { return live_bytes; }

}  // namespace paddle_lite::test

using paddle_lite::test::Allocate;
using paddle_lite::test::Free;
using paddle_lite::test::TryAllocate;

// A sanitizer defines each form by itself, so none can be left to call another.
void* operator new(std::size_t bytes) { return Allocate(bytes, __builtin_return_address(0)); }
void* operator new[](std::size_t bytes) { return Allocate(bytes, __builtin_return_address(0)); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return TryAllocate(bytes, __builtin_return_address(0));
}
void* operator new[](std::size_t bytes, const std::nothrow_t&) noexcept {
  return TryAllocate(bytes, __builtin_return_address(0));
}
void operator delete(void* block) noexcept { Free(block); }
void operator delete[](void* block) noexcept { Free(block); }
void operator delete(void* block, std::size_t) noexcept { Free(block); }
void operator delete[](void* block, std::size_t) noexcept { Free(block); }
void operator delete(void* block, const std::nothrow_t&) noexcept { Free(block); }
void operator delete[](void* block, const std::nothrow_t&) noexcept { Free(block); }
