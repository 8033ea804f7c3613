#include <gflags/gflags.h>

#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>

#include "framework/io/internal.h"
#include "framework/io/reader.h"
#include "memory/pools.h"
#include "platform/device_context.h"
#include "platform/internal.h"
#include "tools/commands/command.h"
#include "tools/commands/load/list.h"
#include "tools/commands/load/verify.h"

DEFINE_string(model, "",
              "A safetensors, PyTorch, Paddle, GGUF or NumPy file, a shard index, or a folder");
DEFINE_string(variant, "", "Which of a folder's checkpoints, such as fp16");
DEFINE_bool(list, false, "Print the tensors' names, dtypes and shapes, and load nothing");
DEFINE_bool(allow_missing_shards, false, "With --list, list what there is of a partial download");
DEFINE_string(place, "", "cpu, pinned or cuda:N");
DEFINE_string(dtype, "", "Cast floating tensors to this dtype as they load, such as bfloat16");
DEFINE_bool(verify, false, "Read each tensor back and compare it with the file");
DEFINE_string(save, "", "Write the tensors and the metadata to this safetensors file");

namespace paddle_lite::tools {
namespace {

struct Report {
  Place place;
  std::optional<DType> dtype = {};
  std::string device = {};  // A GPU's name.
  std::size_t tensors = 0;
  std::size_t bytes = 0;
  std::size_t not_cast = 0;  // Floating tensors that are quantised, or scales.
  double seconds = 0;
  // Right after the load.
  memory::Stats pool = {};
  memory::Stats pinned = {};
  std::optional<double> verify_seconds = {};
  std::optional<double> save_seconds = {};
  std::size_t peak_rss = 0;  // Of the whole run.

  bool simulated() const { return device.starts_with("Simulated GPU"); }
  double bytes_per_second() const { return static_cast<double>(bytes) / seconds; }
};

// Not getrusage, whose peak includes that of the process that started this one.
std::size_t PeakRss() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoull(line.substr(6)) * kKiB;
  }
  return 0;
}

// Times `step`, which calls its argument with the bytes done and the total.
double Timed(const char* label, FunctionRef<void(const decltype(LoadOptions::progress)&)> step) {
  Progress progress(label);
  const Stopwatch watch;
  step([&](std::size_t done, std::size_t total) {
    progress.Update(total == 0 ? 1 : static_cast<double>(done) / static_cast<double>(total));
  });
  return watch.Seconds();
}

// Safetensors has no place for what a quantised tensor's bytes stand for, but for its metadata.
std::map<std::string, std::string> MetadataToSave(const CheckpointReader& reader) {
  std::map<std::string, std::string> metadata = reader.metadata();
  for (const std::string& name : reader.names()) {
    if (const std::optional<Blocks> blocks = reader.blocks(name)) {
      metadata.emplace(name + ".blocks", StrCat(blocks->type, " ", blocks->dims));
    }
  }
  return metadata;
}

Report Measure(const std::string& model, const CheckpointOptions& which, Place place) {
  Report report = {place};
  if (!FLAGS_dtype.empty()) report.dtype = ParseDType(FLAGS_dtype);
  if (is_gpu_place(place)) {
    report.device = DeviceContextPool::Instance().Get(CUDAPlace(place.device())).name();
  }
  // A file that cannot be written should not cost a long load first.
  if (!FLAGS_save.empty()) const io::AtomicFile trial(FLAGS_save);

  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
  report.seconds = Timed("Loading", [&](const auto& progress) {
    const CheckpointReader reader(model, which);
    tensors = reader.ReadAll(place, {.progress = progress, .dtype = report.dtype});
    if (!FLAGS_save.empty()) metadata = MetadataToSave(reader);
  });
  report.tensors = tensors.size();
  for (const auto& [name, tensor] : tensors) {
    report.bytes += tensor.nbytes();
    if (report.dtype && IsFloating(tensor.dtype()) && tensor.dtype() != *report.dtype)
      ++report.not_cast;
  }
  report.pool = memory::GetStats(place);
  if (!is_cpu_place(place)) report.pinned = memory::GetStats(CUDAPinnedPlace());

  if (FLAGS_verify) {
    report.verify_seconds = Timed("Verifying", [&](const auto& progress) {
      Verify(
          model, tensors, [&](std::size_t done) { progress(done, report.bytes); }, report.dtype,
          which);
    });
  }
  if (!FLAGS_save.empty()) {
    report.save_seconds = Timed("Saving", [&](const auto& progress) {
      SaveSafetensors(FLAGS_save, tensors, {.metadata = metadata, .progress = progress});
    });
  }
  report.peak_rss = PeakRss();
  return report;
}

void PrintAsJson(const Report& report) {
  nlohmann::ordered_json json = {{"model", FLAGS_model},
                                 {"place", ToString(report.place)},
                                 {"simulated", report.simulated()},
                                 {"tensors", report.tensors},
                                 {"bytes", report.bytes},
                                 {"seconds", report.seconds},
                                 {"bytes_per_second", report.bytes_per_second()},
                                 {"peak_allocated", report.pool.peak_allocated},
                                 {"peak_reserved", report.pool.peak_reserved},
                                 {"limit", report.pool.limit},
                                 {"peak_pinned", report.pinned.peak_reserved},
                                 {"peak_rss", report.peak_rss},
                                 {"verified", report.verify_seconds.has_value()}};
  if (report.dtype) json["dtype"] = ToString(*report.dtype);
  if (!report.device.empty()) json["device"] = report.device;
  if (report.save_seconds) json["saved"] = FLAGS_save;
  PrintJson(json);
}

void PrintAsText(const Report& report) {
  const auto row = [](const char* label, const auto&... parts) {
    std::printf("  %-12s %s\n", label, StrCat(parts...).c_str());
  };
  std::printf("Loaded %zu tensor%s, %s, onto %s in %.3f s (%.2f GB/s)\n", report.tensors,
              report.tensors == 1 ? "" : "s", FormatBytes(report.bytes).c_str(),
              ToString(report.place).c_str(), report.seconds, report.bytes_per_second() / 1e9);
  if (!report.device.empty()) {
    row("Device", Escape(report.device),
        report.simulated() ? ": this is the simulator, and its times say nothing of a GPU's" : "");
  }
  if (report.dtype) row("Cast", "floating tensors to ", *report.dtype);
  if (report.not_cast > 0) row("Not cast", report.not_cast, " quantised tensors and scales");
  row("Peak pool", FormatBytes(report.pool.peak_allocated), " allocated, ",
      FormatBytes(report.pool.peak_reserved), " reserved, limit ", FormatBytes(report.pool.limit));
  if (is_gpu_place(report.place)) {
    row("Peak pinned", FormatBytes(report.pinned.peak_reserved), " for staging, limit ",
        FormatBytes(report.pinned.limit));
  } else if (is_cuda_pinned_place(report.place)) {
    row("Pinned as", FormatBytes(report.pinned.cuda_pinned), " by CUDA, ",
        FormatBytes(report.pinned.mlocked), " by mlock, ", FormatBytes(report.pinned.pageable),
        " left pageable");
  }
  row("Peak RSS", FormatBytes(report.peak_rss),
      report.simulated() ? ", with the simulated device's memory" : "");
  if (report.verify_seconds) {
    std::printf("Verified every byte against the checkpoint in %.3f s\n", *report.verify_seconds);
  }
  if (report.save_seconds) {
    std::printf("Saved %s in %.3f s\n", Escape(FLAGS_save).c_str(), *report.save_seconds);
  }
}

void Run() {
  const std::string& model = Required("model", FLAGS_model);
  const CheckpointOptions which = {FLAGS_variant, FLAGS_allow_missing_shards};
  if (FLAGS_list) {
    if (FLAGS_verify || !FLAGS_save.empty() || !FLAGS_dtype.empty()) {
      Fail(ErrorCode::kInvalidArgument,
           "--list loads nothing, so it takes no --dtype, --verify or --save.");
    }
    return PrintListing(model, which);
  }
  const Report report = Measure(model, which, ParsePlace(Required("place", FLAGS_place)));
  if (WantsJson()) {
    PrintAsJson(report);
  } else {
    PrintAsText(report);
  }
}

}  // namespace
}  // namespace paddle_lite::tools

int main(int argc, char** argv) {
  return paddle_lite::tools::RunCommand(
      argc, argv,
      {"pl_load --model=PATH (--list | --place=P [--dtype=T] [--verify] [--save=FILE])",
       "Loads a checkpoint onto a place, and reports time, bandwidth and peak memory.",
       "pl_load --model=gpt2/model.safetensors --place=pinned --verify", __FILE__},
      [] { paddle_lite::tools::Run(); });
}
