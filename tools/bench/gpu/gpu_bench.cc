#include "tools/bench/gpu/gpu_bench.h"

#include <stdexcept>

#include "platform/internal.h"

namespace paddle_lite::bench {
namespace {

const std::string& DeviceName() {
  static const std::string name = cuda::DeviceCount() > 0 ? cuda::GetDeviceInfo(0).name : "none";
  return name;
}

[[maybe_unused]] const bool kDescribed = [] {
  benchmark::AddCustomContext(
      "GPU",
      Simulated() ? "none. This is the simulator: THESE ARE NOT A GPU'S TIMES" : DeviceName());
  return true;
}();

}  // namespace

bool Simulated() { return DeviceName().starts_with("Simulated GPU"); }

void Add(const std::string& name, const std::function<void(benchmark::State&)>& work) {
  const auto run = [work](benchmark::State& state) {
    if (cuda::DeviceCount() == 0) {
      return state.SkipWithError(("skipped, as " + cuda::WhyNoDevices()).c_str());
    }
    try {
      work(state);
    } catch (const std::exception& error) {
      state.SkipWithError(error.what());
    }
  };
  const std::string shown = (Simulated() ? "SIMULATED/" : "") + name;
  auto* added = benchmark::RegisterBenchmark(shown.c_str(), run)->UseRealTime();
  if (cuda::DeviceCount() == 0) added->Repetitions(1);
}

std::string SizeName(std::size_t bytes) {
  std::string name = FormatBytes(bytes);
  std::erase(name, ' ');
  return name;
}

void Require(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace paddle_lite::bench
