#include <gflags/gflags.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <vector>

#include "memory/allocation.h"
#include "memory/copy.h"
#include "platform/internal.h"
#include "tools/commands/command.h"

DEFINE_int32(max_mb, 256, "The largest copy, in MiB");
DEFINE_string(from, "", "Only copies from this place");
DEFINE_string(to, "", "Only copies to this place");

namespace paddle_lite::tools {
namespace {

std::vector<Place> Chosen(const std::string& option) {
  if (option.empty()) return AllPlaces();
  const Place place = ParsePlace(option);
  if (is_gpu_place(place)) cuda::RequireDevice(place.device());
  return {place};
}

// 4 bytes for the latency, then steps of 16 times from 4 KiB, then the largest.
std::vector<std::size_t> Sizes() {
  if (FLAGS_max_mb < 1) Fail(ErrorCode::kInvalidArgument, "--max_mb must be at least 1.");
  std::vector<std::size_t> sizes = {4};
  for (std::size_t size = 4 * kKiB; size < FLAGS_max_mb * kMiB; size *= 16) sizes.push_back(size);
  sizes.push_back(FLAGS_max_mb * kMiB);
  return sizes;
}

// Untouched host pages are all one page of zeros, which would be read from the cache.
memory::Allocation Written(Place place, std::size_t bytes) {
  memory::Allocation block = memory::Alloc(place, bytes);
  const std::vector<char> ones(kMiB, 1);
  for (std::size_t offset = 0; offset < bytes; offset += kMiB) {
    memory::Copy(place, static_cast<char*>(block.ptr()) + offset, CPUPlace(), ones.data(), kMiB);
  }
  return block;
}

// The median of five batches of blocking copies, each batch at least 2 ms long.
double SecondsPerCopy(const memory::Allocation& dst, const memory::Allocation& src,
                      std::size_t bytes) {
  const auto time = [&](int copies) {
    const Stopwatch stopwatch;
    for (int i = 0; i < copies; ++i) {
      memory::Copy(dst.place(), dst.ptr(), src.place(), src.ptr(), bytes);
    }
    return stopwatch.Seconds();
  };
  time(1);
  int copies = 1;
  while (time(copies) < 2e-3) copies *= 2;
  std::vector<double> batches(5);
  for (double& seconds : batches) seconds = time(copies) / copies;
  std::sort(batches.begin(), batches.end());
  return batches[batches.size() / 2];
}

void Run() {
  const std::vector<std::size_t> sizes = Sizes();
  const std::vector<Place> sources = Chosen(FLAGS_from);
  const std::vector<Place> destinations = Chosen(FLAGS_to);
  nlohmann::ordered_json report = {{"devices", nlohmann::ordered_json::array()}};
  for (int device = 0; device < CUDADeviceCount(); ++device) {
    const std::string name = cuda::GetDeviceInfo(device).name;
    report["devices"].push_back(name);
    if (!WantsJson()) std::printf("cuda:%d is %s\n", device, name.c_str());
  }
  if (!WantsJson()) {
    std::printf("Blocking copies: latency in us, then GB/s by size\n%-8s %-8s %9s", "From", "To",
                "Latency");
    for (std::size_t i = 1; i < sizes.size(); ++i)
      std::printf(" %9s", FormatBytes(sizes[i]).c_str());
    std::printf("\n");
  }
  for (const Place from : sources) {
    for (const Place to : destinations) {
      std::vector<double> seconds;
      {
        Progress progress(StrCat(from, " to ", to));
        const memory::Allocation src = Written(from, sizes.back());
        const memory::Allocation dst = Written(to, sizes.back());
        for (const std::size_t size : sizes) {
          progress.Update(static_cast<double>(seconds.size()) / static_cast<double>(sizes.size()));
          seconds.push_back(SecondsPerCopy(dst, src, size));
        }
      }
      if (!WantsJson()) {
        std::printf("%-8s %-8s %9.3f", ToString(from).c_str(), ToString(to).c_str(),
                    seconds[0] * 1e6);
      }
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        const double rate = static_cast<double>(sizes[i]) / seconds[i];
        report["copies"].push_back({{"from", ToString(from)},
                                    {"to", ToString(to)},
                                    {"bytes", sizes[i]},
                                    {"seconds", seconds[i]},
                                    {"bytes_per_second", rate}});
        if (!WantsJson() && i > 0) std::printf(" %9.2f", rate / 1e9);
      }
      if (!WantsJson()) std::printf("\n");
    }
  }
  if (WantsJson()) PrintJson(report);
}

void RunWithHint() {
  try {
    Run();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    FailBecause(error, error.what(), " A lower --max_mb needs less.");
  }
}

}  // namespace
}  // namespace paddle_lite::tools

int main(int argc, char** argv) {
  return paddle_lite::tools::RunCommand(
      argc, argv,
      {"pl_bandwidth [--from=P] [--to=P] [--max_mb=N]",
       "Measures the latency and bandwidth of Copy between every pair of places.",
       "pl_bandwidth --from=pinned --max_mb=64", __FILE__},
      [] { paddle_lite::tools::RunWithHint(); });
}
