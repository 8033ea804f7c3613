// Runs the benchmarks interleaved, then sets each beside its peer. Those whose names differ only in
// a last part of `paddle_lite` and something else make a pair.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace {

class PairingReporter : public benchmark::ConsoleReporter {
 public:
  PairingReporter() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type == Run::RT_Aggregate && run.aggregate_name != "median") continue;
      if (run.run_type == Run::RT_Aggregate || run.repetitions == 1 || run.error_occurred) {
        ConsoleReporter::ReportRuns({run});
        if (!run.error_occurred) Note(run);
      }
    }
  }

  void Finalize() override {
    std::printf("\n%-44s %14s %14s  %-10s %s\n", "Work", "paddle_lite ns", "peer ns", "peer",
                "peer's time / ours");
    for (const auto& [order, ours] : ours_) {
      for (const auto& [peer, time] : peers_[ours.name]) {
        std::printf("%-44s %14.1f %14.1f  %-10s %.2f\n", ours.name.c_str(), ours.time, time,
                    peer.c_str(), time / ours.time);
      }
    }
  }

 private:
  struct Result {
    std::string name;
    double time;
  };

  void Note(const Run& run) {
    const std::string& function = run.run_name.function_name;
    const std::size_t slash = function.rfind('/');
    std::string work = function.substr(0, slash);
    if (!run.run_name.args.empty()) work += "/" + run.run_name.args;
    if (run.threads > 1) work += "/" + run.run_name.threads;
    // Google Benchmark divides by all threads' iterations; this is the time that one call takes.
    const double time = run.GetAdjustedRealTime() * 1e9 * static_cast<double>(run.threads) /
                        benchmark::GetTimeUnitMultiplier(run.time_unit);
    const std::string who = function.substr(slash + 1);
    if (who == "paddle_lite") {
      ours_[{run.family_index, run.per_family_instance_index}] = {work, time};
    } else {
      peers_[work][who] = time;
    }
  }

  std::map<std::pair<std::int64_t, std::int64_t>, Result> ours_;
  std::map<std::string, std::map<std::string, double>> peers_;
};

}  // namespace

int main(int argc, char** argv) {
  // Defaults, which the command line overrides.
  std::vector<std::string> words = {argv[0], "--benchmark_repetitions=9",
                                    "--benchmark_min_time=0.05",
                                    "--benchmark_enable_random_interleaving=true"};
  words.insert(words.end(), argv + 1, argv + argc);
  std::vector<char*> arguments(words.size());
  std::transform(words.begin(), words.end(), arguments.begin(),
                 [](std::string& word) { return word.data(); });
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 1;
  PairingReporter reporter;
  return benchmark::RunSpecifiedBenchmarks(&reporter) > 0 ? 0 : 1;
}
