// Decodes greedily with a Llama that is larger than the memory it is given. The weights stay in the
// model's own files, and a WeightCache brings each one as it is needed.
#include <paddle_lite/paddle_lite.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <sstream>
#include <string>
#include <vector>

#include "command_line.h"
#include "llama_config.h"
#include "llama_model.h"

DEFINE_string(model, "", "A folder with config.json and the checkpoint, or its hub cache folder");
DEFINE_string(prompt, "", "Token ids, between commas or spaces");
DEFINE_uint32(new_tokens, 32, "The most tokens to add");
DEFINE_string(place, "cpu", "Where to compute: cpu or cuda:N");
DEFINE_double(budget_mb, 1024, "The most MiB of float32 weights on that place");
DEFINE_double(pinned_budget_mb, 0, "For a GPU, the most MiB of them in pinned memory as well");
DEFINE_bool(map, false, "On the CPU, map the weights that are stored as float32");

namespace example {
namespace {

constexpr double kMiB = 1 << 20;
// A pebibyte, which is more than any machine has and still fits a size_t.
constexpr double kMaxMiB = 1 << 30;

std::size_t BytesOf(const std::string& flag, double mib) {
  if (!(mib >= 0)) throw std::runtime_error(flag + " takes a number of MiB, from 0.");
  return std::min(mib, kMaxMiB) * kMiB;
}

std::vector<std::int64_t> ParsePrompt(std::string text, std::int64_t vocabulary) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::vector<std::int64_t> tokens;
  for (std::string word; words >> word;) {
    std::int64_t token = -1;
    const char* const end = word.data() + word.size();
    if (std::from_chars(word.data(), end, token).ptr != end || token < 0 || token >= vocabulary) {
      throw std::runtime_error("--prompt has '" + word + "', and takes token ids from 0 to " +
                               std::to_string(vocabulary - 1) + ".");
    }
    tokens.push_back(token);
  }
  if (tokens.empty()) throw std::runtime_error("--prompt is required; see --help.");
  return tokens;
}

// The cache would refuse a weight too, but only when its turn came.
void CheckBudget(const pl::CheckpointReader& reader, std::size_t budget) {
  std::size_t largest = 0;
  for (const std::string& name : reader.names()) {
    std::size_t bytes = sizeof(float);
    for (const std::int64_t dim : reader.dims(name)) bytes *= dim;
    largest = std::max(largest, bytes);
  }
  if (budget >= largest) return;
  throw std::runtime_error("The budget cannot hold the largest weight. Give --budget_mb=" +
                           std::to_string(std::llround(std::ceil(largest / kMiB))) + " or more.");
}

// This is the host's only wait for the device.
std::int64_t Choose(const pl::Tensor& logits) {
  const std::vector<float> values = pl::ToVector<float>(logits);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw std::runtime_error("The logits are not finite, so the checkpoint may be damaged.");
  }
  return std::ranges::max_element(values) - values.begin();
}

void Report(const pl::WeightCacheStats& stats, std::uint32_t tokens, double seconds) {
  std::fprintf(stderr,
               "%u tokens in %.2f s. Weights in MiB: budget %.2f, peak %.2f, pinned %.2f, "
               "fetched %.2f, read %.2f.\n",
               tokens, seconds, FLAGS_budget_mb, stats.peak_bytes / kMiB, stats.pinned_bytes / kMiB,
               stats.fetched_bytes / kMiB, stats.read_bytes / kMiB);
}

void Run() {
  if (FLAGS_model.empty()) throw std::runtime_error("--model is required; see --help.");
  const pl::Place place = ParseComputePlace(FLAGS_place);
  const std::filesystem::path folder = ModelFolder(FLAGS_model);
  const LlamaConfig config = ReadLlamaConfig(folder);
  std::vector<std::int64_t> tokens = ParsePrompt(FLAGS_prompt, config.vocabulary);
  const std::int64_t positions = std::ssize(tokens) + FLAGS_new_tokens;
  if (positions > config.max_positions) {
    throw std::runtime_error("--prompt and --new_tokens make " + std::to_string(positions) +
                             " tokens, and the model's max_position_embeddings is " +
                             std::to_string(config.max_positions) + ".");
  }

  const pl::CheckpointReader reader(folder);
  const pl::WeightCacheOptions options = {
      .budget = BytesOf("--budget_mb", FLAGS_budget_mb),
      .pinned_budget = BytesOf("--pinned_budget_mb", FLAGS_pinned_budget_mb),
      .map = FLAGS_map};
  CheckBudget(reader, options.budget);
  Llama llama(config, reader, place, options, positions);

  const auto start = std::chrono::steady_clock::now();
  std::uint32_t count = 0;
  while (count < FLAGS_new_tokens) {
    const std::int64_t token = Choose(llama.Forward(tokens));
    std::printf("%s%s", count == 0 ? "" : " ", std::to_string(token).c_str());
    std::fflush(stdout);
    ++count;
    if (std::ranges::count(config.end_tokens, token) > 0) break;
    tokens = {token};
  }
  std::printf("\n");
  std::fflush(stdout);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  Report(llama.stats(), count, elapsed.count());
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  return example::Main(argc, argv, __FILE__,
                       "Prints the token ids that a Llama adds to a prompt, decoding greedily.\n\n"
                       "  llama --model=SmolLM2-135M-Instruct --prompt=504,3575,282,4649,314 "
                       "--budget_mb=170",
                       example::Run);
}
