#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include "framework/ops/matmul.h"
#include "framework/tensor/factories.h"

namespace paddle_lite {
namespace {

// The arguments are m, n and k.
template <typename Multiply>
void TimeProducts(benchmark::State& state, DType dtype, const Multiply& multiply) {
  const Tensor a = Full({state.range(0), state.range(2)}, 0.5, dtype, CPUPlace());
  const Tensor b = Full({state.range(2), state.range(1)}, 0.25, dtype, CPUPlace());
  const Tensor c = Matmul(a, b);
  for ([[maybe_unused]] auto step : state) multiply(a, b, c);
  state.SetItemsProcessed(state.iterations() * 2 * c.numel() * state.range(2));
}

template <DType kDType>
void Ours(benchmark::State& state) {
  TimeProducts(state, kDType,
               [](const Tensor& a, const Tensor& b, const Tensor& c) { Matmul(a, b, {.out = c}); });
}

// Always in float32, on OpenBLAS's own threads.
void OpenBlas(benchmark::State& state) {
  using Sgemm = void (*)(int, int, int, int, int, int, float, const float*, int, const float*, int,
                         float, float*, int);
  const Tensor one = Zeros({1, 1}, DType::kFloat32, CPUPlace());
  Matmul(one,
         one);  // It opens OpenBLAS first, as it would in an application that has none of its own.
  void* library = dlopen("libopenblas.so.0", RTLD_NOW);
  if (library == nullptr) return state.SkipWithError("OpenBLAS is not installed");
  const auto sgemm = reinterpret_cast<Sgemm>(dlsym(library, "cblas_sgemm"));
  const auto m = static_cast<int>(state.range(0));
  const auto n = static_cast<int>(state.range(1));
  const auto k = static_cast<int>(state.range(2));
  TimeProducts(state, DType::kFloat32, [&](const Tensor& a, const Tensor& b, const Tensor& c) {
    constexpr int kRowMajor = 101;
    constexpr int kNoTrans = 111;
    sgemm(kRowMajor, kNoTrans, kNoTrans, m, n, k, 1, a.data<const float>(), k,
          b.data<const float>(), n, 0, c.data<float>(), n);
  });
}

void MatmulSizes(benchmark::internal::Benchmark* family) {
  family->Args({32, 32, 32})->Args({256, 256, 256})->Args({1024, 1024, 1024});
  family->Args({128, 3072, 768})->Args({1, 3072, 768})->UseRealTime();
}

BENCHMARK(Ours<DType::kFloat32>)->Name("Matmul/float32/paddle_lite")->Apply(MatmulSizes);
BENCHMARK(OpenBlas)->Name("Matmul/float32/openblas")->Apply(MatmulSizes);
BENCHMARK(Ours<DType::kBFloat16>)->Name("Matmul/bfloat16/paddle_lite")->Apply(MatmulSizes);
BENCHMARK(OpenBlas)->Name("Matmul/bfloat16/openblas")->Apply(MatmulSizes);

}  // namespace
}  // namespace paddle_lite
