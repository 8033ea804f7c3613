#include "tests/growth/heap.h"

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

namespace paddle_lite::test {
namespace {

constinit std::atomic<std::int64_t> allocations{0};
constinit std::atomic<std::int64_t> live_bytes{0};

void* TryAllocate(std::size_t bytes) noexcept {
  void* block = std::malloc(bytes);
  ++allocations;
  live_bytes += static_cast<std::int64_t>(malloc_usable_size(block));
  return block;
}

void* Allocate(std::size_t bytes) {
  void* block = TryAllocate(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void Free(void* block) noexcept {
  live_bytes -= static_cast<std::int64_t>(malloc_usable_size(block));
  std::free(block);
}

}  // namespace

std::int64_t HeapAllocations() { return allocations; }

std::int64_t HeapBytes() { return live_bytes; }

}  // namespace paddle_lite::test

using paddle_lite::test::Allocate;
using paddle_lite::test::Free;
using paddle_lite::test::TryAllocate;

// A sanitizer defines each form by itself, so none can be left to call another.
void* operator new(std::size_t bytes) { return Allocate(bytes); }
void* operator new[](std::size_t bytes) { return Allocate(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return TryAllocate(bytes); }
void* operator new[](std::size_t bytes, const std::nothrow_t&) noexcept {
  return TryAllocate(bytes);
}
void operator delete(void* block) noexcept { Free(block); }
void operator delete[](void* block) noexcept { Free(block); }
void operator delete(void* block, std::size_t) noexcept { Free(block); }
void operator delete[](void* block, std::size_t) noexcept { Free(block); }
void operator delete(void* block, const std::nothrow_t&) noexcept { Free(block); }
void operator delete[](void* block, const std::nothrow_t&) noexcept { Free(block); }
