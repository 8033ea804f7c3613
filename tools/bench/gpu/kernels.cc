// Each kernel beside its limit: a device-to-device copy that reads and writes as many bytes in all.
// On a GPU the operands are several times the size of its cache.
#include <vector>

#include "paddle_lite/paddle_lite.h"
#include "tools/bench/gpu/gpu_bench.h"

namespace paddle_lite::bench {
namespace {

using enum DType;

// Waits once a batch, so that the device is never idle between launches.
void TimeQueued(benchmark::State& state, std::int64_t traffic, const std::function<void()>& queue) {
  const int batch = Simulated() ? 1 : 16;
  queue();  // The first launch loads the kernel.
  GpuStream().Wait();
  while (state.KeepRunningBatch(batch)) {
    for (int i = 0; i < batch; ++i) queue();
    GpuStream().Wait();
  }
  state.SetBytesProcessed(state.iterations() * traffic);
}

// `prepare` makes the operands, and returns what queues the kernel.
void AddKernel(const std::string& name, std::int64_t traffic,
               const std::function<std::function<void()>()>& prepare) {
  Add("Kernel/" + name + "/paddle_lite",
      [=](benchmark::State& state) { TimeQueued(state, traffic, prepare()); });
  Add("Kernel/" + name + "/copy", [=](benchmark::State& state) {
    const Tensor src = Full({traffic / 2}, 1, kUInt8, kGpu);
    const Tensor dst = Zeros({traffic / 2}, kUInt8, kGpu);
    const void* from = src.data<const void>();
    void* to = dst.data<void>();
    cudaStream_t stream = GpuStream().native_handle();
    TimeQueued(state, traffic, [&] {
      Require(cudaMemcpyAsync(to, from, traffic / 2, cudaMemcpyDeviceToDevice, stream));
    });
  });
}

std::int64_t BytesOf(const Shape& dims, DType dtype) {
  auto bytes = static_cast<std::int64_t>(SizeOf(dtype));
  for (const std::int64_t dim : dims) bytes *= dim;
  return bytes;
}

void AddCopy(const std::string& name, const Shape& dims, const std::vector<int>& order, DType to,
             DType from) {
  AddKernel(name, BytesOf(dims, to) + BytesOf(dims, from), [=] {
    const Tensor src = Full(dims, 1, from, kGpu).Permute(order);
    return [src, dst = Zeros(src.dims(), to, kGpu)] { dst.CopyFromAsync(src, GpuStream()); };
  });
}

// The value's bytes differ, so that no memset can stand in for the kernel.
void AddFill(std::int64_t elements, DType dtype) {
  AddKernel("Fill/" + ToString(dtype), BytesOf({elements}, dtype),
            [=] { return [tensor = Empty({elements}, dtype, kGpu)] { tensor.Fill(1.5); }; });
}

void AddNorm(std::int64_t elements, std::int64_t tensors, DType dtype) {
  const std::string name = "Norm/" + std::to_string(tensors) + "x/" + ToString(dtype);
  AddKernel(name, BytesOf({elements}, dtype), [=] {
    std::vector<Tensor> list(tensors);
    for (Tensor& tensor : list) tensor = Full({elements / tensors}, 0.5, dtype, kGpu);
    return [list] { GlobalNorm(list, kGpu); };
  });
}

[[maybe_unused]] const bool kKernelsRegistered = [] {
  const std::int64_t side = Simulated() ? 64 : 8192;
  const std::int64_t image = Simulated() ? 2 : 112;
  const std::int64_t elements = 2 * side * side;
  AddCopy("Transpose/float32", {side, side}, {1, 0}, kFloat32, kFloat32);
  AddCopy("Transpose/bfloat16", {2 * side, side}, {1, 0}, kBFloat16, kBFloat16);
  AddCopy("Transpose/odd/float32", {side + 1, side - 3}, {1, 0}, kFloat32, kFloat32);
  AddCopy("NchwToNhwc/64_channels", {64, 64, image, image}, {0, 2, 3, 1}, kFloat32, kFloat32);
  AddCopy("NchwToNhwc/3_channels", {1024, 3, image, image}, {0, 2, 3, 1}, kFloat32, kFloat32);
  for (const auto& [to, from] : {std::pair{kBFloat16, kFloat32},
                                 {kFloat32, kFloat16},
                                 {kFloat8E4M3, kBFloat16},
                                 {kInt32, kInt64}}) {
    AddCopy("Cast/" + ToString(from) + "_to_" + ToString(to), {elements}, {0}, to, from);
  }
  for (const DType dtype : {kFloat32, kBFloat16}) {
    AddFill(elements, dtype);
    AddNorm(elements, 1, dtype);
  }
  AddNorm(elements, Simulated() ? 4 : 256, kFloat32);
  return true;
}();

}  // namespace
}  // namespace paddle_lite::bench
