// A GPT-2-shaped checkpoint from the page cache onto the device, beside an upload of as many bytes
// from pinned memory. Both write to device memory that the pool already holds.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "paddle_lite/paddle_lite.h"
#include "platform/internal.h"
#include "tools/bench/gpu/gpu_bench.h"
#include "tools/commands/load/gpt2_shapes.h"

namespace paddle_lite::bench {
namespace {

// Unlinked at once, so that an interrupted run leaves nothing behind.
struct ModelFile {
  ModelFile() {
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, dims] : tools::Gpt2Shapes()) {
      if (Simulated() && dims.size() > 1) continue;
      tensors[name] = Full(dims, 1, DType::kFloat32, CPUPlace());
      bytes += static_cast<std::int64_t>(tensors[name].nbytes());
    }
    const std::string name =
        std::filesystem::temp_directory_path() / StrCat("pl_gpu_bench-", getpid());
    SaveSafetensors(name, tensors);
    path = StrCat("/proc/self/fd/", open(name.c_str(), O_RDONLY | O_CLOEXEC));
    std::filesystem::remove(name);
  }

  std::int64_t bytes = 0;
  std::string path;
};

const ModelFile& Model() {
  static const ModelFile file;
  return file;
}

void TimeLoads(benchmark::State& state, const std::function<void()>& load) {
  load();
  for ([[maybe_unused]] auto step : state) load();
  state.SetBytesProcessed(state.iterations() * Model().bytes);
}

[[maybe_unused]] const bool kLoadRegistered = [] {
  Add("Load/warm/paddle_lite", [](benchmark::State& state) {
    TimeLoads(state, [] { LoadSafetensors(Model().path, kGpu); });
  });
  Add("Load/warm/pinned_upload", [](benchmark::State& state) {
    const Tensor host = Full({Model().bytes}, 1, DType::kUInt8, CUDAPinnedPlace());
    const Tensor device = Empty(host.dims(), DType::kUInt8, kGpu);
    TimeLoads(state, [&] {
      Require(cudaMemcpy(device.data<void>(), host.data<const void>(), host.nbytes(),
                         cudaMemcpyHostToDevice));
    });
  });
  return true;
}();

}  // namespace
}  // namespace paddle_lite::bench
