#include <benchmark/benchmark.h>

#include <cstring>

#include "memory/allocation.h"
#include "memory/copy.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// Both sides copy between the same kind of memory: our huge pages, already touched.
template <typename Copier>
void TimeCopies(benchmark::State& state, const Copier& copy) {
  const auto bytes = static_cast<std::size_t>(state.range());
  const memory::Allocation src = memory::Alloc(CPUPlace(), RoundUp(bytes, 2 * kMiB));
  const memory::Allocation dst = memory::Alloc(CPUPlace(), RoundUp(bytes, 2 * kMiB));
  std::memset(src.ptr(), 1, bytes);
  std::memset(dst.ptr(), 2, bytes);
  for ([[maybe_unused]] auto step : state) {
    copy(dst.ptr(), src.ptr(), bytes);
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * state.range());
}

void Ours(benchmark::State& state) {
  TimeCopies(state, [](void* dst, const void* src, std::size_t bytes) {
    memory::Copy(CPUPlace(), dst, CPUPlace(), src, bytes);
  });
}

void Memcpy(benchmark::State& state) {
  TimeCopies(state,
             [](void* dst, const void* src, std::size_t bytes) { std::memcpy(dst, src, bytes); });
}

void Sizes(benchmark::internal::Benchmark* family) {
  for (const std::size_t bytes : {4 * kKiB, 64 * kKiB, kMiB, 2 * kMiB, 8 * kMiB, 16 * kMiB,
                                  32 * kMiB, 128 * kMiB, 512 * kMiB}) {
    family->Arg(static_cast<std::int64_t>(bytes));
  }
  family->UseRealTime();
}

BENCHMARK(Ours)->Name("HostCopy/paddle_lite")->Apply(Sizes);
BENCHMARK(Memcpy)->Name("HostCopy/memcpy")->Apply(Sizes);

}  // namespace
}  // namespace paddle_lite
