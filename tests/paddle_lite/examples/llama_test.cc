// Checks the llama example against a reference: its logits in this process, and its tokens and
// refusals as a user would see them.

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "paddle_lite/examples/llama_model.h"
#include "tests/paddle_lite/examples/launch.h"
#include "tests/paddle_lite/examples/llama_reference.h"

namespace paddle_lite::test {
namespace {

using Json = nlohmann::json;
using Tokens = std::vector<std::int64_t>;

// In float32 the models have 0.9 to 1.7 MiB, and their largest weight has 90 KiB.
constexpr std::size_t kTightBudget = 300 << 10, kAmpleBudget = 4 << 20;
constexpr const char* kTightOption = "--budget_mb=0.3";
// Float32's rounding comes to about 1e-5, in logits of about 1.
constexpr double kLogitTolerance = 2e-4;

const Tokens kPrompt = {5, 159, 0};
constexpr const char* kPromptOption = "--prompt=5, 159 0";

// A model's folder. Its config has only the required keys, until a test adds to it.
struct LlamaFolder {
  ReferenceLlama reference;
  Json config = {{"model_type", "llama"},
                 {"vocab_size", ReferenceLlama::kVocabulary},
                 {"hidden_size", ReferenceLlama::kHidden},
                 {"intermediate_size", ReferenceLlama::kIntermediate},
                 {"num_hidden_layers", ReferenceLlama::kLayers},
                 {"num_attention_heads", ReferenceLlama::kHeads}};
  TempFolder folder;

  // Departs from every default, in the words of transformers 5.
  void UseEveryFeature() {
    reference = {.key_value_heads = 2,
                 .head_dim = 16,
                 .epsilon = 0.01,
                 .theta = 500,
                 .llama3_scaling = true,
                 .tied = true};
    config.update(Json::parse(R"({
      "num_key_value_heads": 2, "head_dim": 16, "rms_norm_eps": 0.01, "tie_word_embeddings": true,
      "rope_parameters": {"rope_type": "llama3", "rope_theta": 500, "factor": 8,
        "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}})"));
  }

  void Save(DType dtype, const std::map<std::string, Tensor>& changes = {}) const {
    std::map<std::string, Tensor> weights = changes;
    for (const auto& [name, weight] : reference.Weights()) weights.emplace(name, weight.To(dtype));
    SaveSafetensors(folder.path() + "/model.safetensors", weights);
    folder.Write("config.json", config.dump());
  }

  example::Llama Open(Place place, const WeightCacheOptions& options) const {
    return {example::ReadLlamaConfig(folder.path()), CheckpointReader(folder.path()), place,
            options, /*positions=*/16};
  }

  std::string option() const { return "--model=" + folder.path(); }
};

// The text comes in runs of several tokens and of one, with and without cached keys before them.
void ExpectReferenceLogits(const LlamaFolder& model, Place place, std::size_t budget) {
  const std::vector<std::vector<double>> expected =
      model.reference.Logits({7, 0, 159, 7, 33, 90, 4});
  example::Llama llama = model.Open(place, {.budget = budget});
  std::size_t length = 0;
  for (const Tokens& run : {Tokens{7, 0, 159}, Tokens{7}, Tokens{33, 90}, Tokens{4}}) {
    const std::vector<double> logits = ToVector<double>(llama.Forward(run));
    length += run.size();
    ASSERT_EQ(logits.size(), expected[length - 1].size());
    for (std::size_t i = 0; i < logits.size(); ++i) {
      ASSERT_NEAR(logits[i], expected[length - 1][i], kLogitTolerance) << "after " << length;
    }
  }
  EXPECT_LE(llama.stats().peak_bytes, budget);
  EXPECT_EQ(llama.replays_a_graph(), budget == kAmpleBudget);
}

Tokens GreedyTokens(const ReferenceLlama& reference, int count) {
  Tokens text = kPrompt;
  for (int i = 0; i < count; ++i) {
    const std::vector<double> logits = reference.Logits(text).back();
    text.push_back(std::ranges::max_element(logits) - logits.begin());
  }
  return {text.end() - count, text.end()};
}

std::string LineOf(const Tokens& tokens) {
  std::string line;
  for (const std::int64_t token : tokens) line += (line.empty() ? "" : " ") + std::to_string(token);
  return line + "\n";
}

using LlamaOnEachDevice = OnEachDevice;
INSTANTIATE_ON_EACH_DEVICE(LlamaOnEachDevice);

TEST_P(LlamaOnEachDevice, GivesTheReferencesLogitsByDefault) {
  const LlamaFolder model;
  model.Save(DType::kFloat32);
  ExpectReferenceLogits(model, GetParam(), kAmpleBudget);
  ExpectReferenceLogits(model, GetParam(), kTightBudget);
}

TEST_P(LlamaOnEachDevice, GivesTheReferencesLogitsWithEveryFeature) {
  LlamaFolder model;
  model.UseEveryFeature();
  model.Save(DType::kBFloat16);
  const std::size_t largest = sizeof(float) * ReferenceLlama::kVocabulary * ReferenceLlama::kHidden;
  ExpectReferenceLogits(model, GetParam(), largest);

  // As transformers 4 has it.
  model.config["rope_scaling"] = model.config["rope_parameters"];
  model.config["rope_theta"] = model.config["rope_scaling"]["rope_theta"];
  model.config["rope_scaling"].erase("rope_theta");
  model.config.erase("rope_parameters");
  model.Save(DType::kFloat16,
             {{"model.layers.0.self_attn.rotary_emb.inv_freq", Zeros({8}, DType::kFloat32, kCpu)}});
  ExpectReferenceLogits(model, GetParam(), kTightBudget);
}

TEST_P(LlamaOnEachDevice, PrintsTheReferencesTokensWithAndWithoutRoom) {
  const LlamaFolder model;
  model.Save(DType::kFloat32);
  const std::string expected = LineOf(GreedyTokens(model.reference, 4));
  const auto decode = [&](std::vector<std::string> options) {
    options.insert(options.end(), {model.option(), PlaceOption(), kPromptOption, "--new_tokens=4"});
    const Output output = Launch("llama", options);
    EXPECT_EQ(output.status, 0) << output.text;
    EXPECT_TRUE(output.text.starts_with(expected)) << output.text << "is not " << expected;
    EXPECT_LE(output.Numbers("peak").at(0), output.Numbers("budget").at(0));
    return output;
  };
  const double whole = std::filesystem::file_size(model.folder.path() + "/model.safetensors");
  EXPECT_NEAR(decode({}).Numbers("fetched").at(0), whole / kMiB, 0.02);
  EXPECT_GT(decode({kTightOption}).Numbers("read").at(0), 3 * whole / kMiB);
  if (GetParam() == kCpu) {
    decode({kTightOption, "--map"});
  } else {
    const Output pinned = decode({kTightOption, "--pinned_budget_mb=4"});
    EXPECT_NEAR(pinned.Numbers("read").at(0), whole / kMiB, 0.02);
  }
}

TEST(Llama, StopsAtAnEndTokenAndKeepsStdoutForIds) {
  SKIP_ON_SIMULATOR();
  LlamaFolder model;
  const Tokens tokens = GreedyTokens(model.reference, 3);
  ASSERT_TRUE(tokens[0] != tokens[1] && tokens[0] != tokens[2] && tokens[1] != tokens[2]);
  const auto decode = [&](const std::string& folder) {
    return RunCommand("'" + BesideThisProgram("llama") + "' '--model=" + folder + "' '" +
                      kPromptOption + "' 2>/dev/null")
        .output;
  };
  model.config["eos_token_id"] = tokens[1];
  model.Save(DType::kFloat32);
  EXPECT_EQ(decode(model.folder.path()), LineOf({tokens[0], tokens[1]}));
  model.folder.Write("generation_config.json", Json{{"eos_token_id", {1000, tokens[2]}}}.dump());
  EXPECT_EQ(decode(model.folder.path()), LineOf(tokens));

  const TempFolder cache;
  cache.Write("refs/main", "abc");
  cache.Write("snapshots/older/config.json", "{}");
  std::filesystem::create_directory_symlink(model.folder.path(), cache.path() + "/snapshots/abc");
  EXPECT_EQ(decode(cache.path()), LineOf(tokens));
}

TEST(Llama, RefusesAConfigThatItWouldComputeWrongly) {
  SKIP_ON_SIMULATOR();
  const LlamaFolder model;
  model.Save(DType::kBFloat16);
  for (const auto& [change, words] : std::vector<std::pair<std::string, std::string>>{
           {R"({"model_type": "qwen2"})", R"(model_type is "qwen2")"},
           {R"({"hidden_act": "gelu"})", "hidden_act"},
           {R"({"attention_bias": true})", "attention_bias"},
           {R"({"mlp_bias": true})", "mlp_bias"},
           {R"({"sliding_window": 2})", "sliding_window"},
           {R"({"quantization_config": {"bits": 4}})", "quantization_config"},
           {R"({"rope_scaling": {"type": "linear", "factor": 2}})", R"(rope_type is "linear")"},
           {R"({"rope_parameters": {"rope_type": "yarn"}})", R"(rope_type is "yarn")"},
           {R"({"rope_parameters": {"rope_type": "llama3"}})", "low_freq_factor is missing"},
           {R"({"rope_parameters": {"partial_rotary_factor": 0.5}})", "partial_rotary_factor"},
           {R"({"rope_theta": "large"})", "rope_theta"},
           {R"({"hidden_size": null})", "hidden_size is missing"},
           {R"({"num_attention_heads": 0})", "num_attention_heads is 0"},
           {R"({"num_key_value_heads": 4})", "a divisor"},
           {R"({"head_dim": 3})", "an even number"},
           {R"({"eos_token_id": "</s>"})", "eos_token_id"},
           {R"({"max_position_embeddings": 34})", "make 35 tokens"},
           {R"({"intermediate_size": 64})", "mlp.gate_proj.weight is bfloat16 [96, 144]"},
           {R"({"num_hidden_layers": 2})", "has model.layers.2."},
           {R"({"num_hidden_layers": 4})", "model.layers.3."}}) {
    Json config = model.config;
    config.update(Json::parse(change));
    model.folder.Write("config.json", config.dump());
    ExpectRefusal("llama", {model.option(), kPromptOption}, words);
  }
  model.folder.Write("config.json", "{");
  ExpectRefusal("llama", {model.option(), kPromptOption}, "config.json is not a JSON object");
}

TEST(Llama, RefusesBadWeightsAndOptions) {
  SKIP_ON_SIMULATOR();
  const LlamaFolder model;
  const auto refuse_weight = [&](const std::string& name, const Tensor& weight, const char* words) {
    model.Save(DType::kFloat32, {{name, weight}});
    ExpectRefusal("llama", {model.option(), kPromptOption}, words);
  };
  const Shape row = {ReferenceLlama::kHidden};
  refuse_weight("model.norm.bias", Zeros(row, DType::kFloat32, kCpu), "has model.norm.bias");
  refuse_weight("model.norm.weight", Zeros(row, DType::kInt8, kCpu), "is int8");
  refuse_weight("model.norm.weight", Full(row, NAN, DType::kFloat32, kCpu), "not finite");

  model.Save(DType::kFloat32);
  for (const std::string id : {"160", "-1", "2x", "1.5", "99999999999999999999"}) {
    ExpectRefusal("llama", {model.option(), "--prompt=1," + id}, "has '" + id + "'");
  }
  ExpectRefusal("llama", {model.option(), kPromptOption, "--budget_mb=0.08"}, "--budget_mb=1 or");
  ExpectRefusal("llama", {model.option(), kPromptOption, "--budget_mb=-1"}, "number of MiB");
  ExpectRefusal("llama", {model.option() + "/absent", kPromptOption}, "absent/config.json");
  ExpectRefusal("llama", {model.option()}, "--prompt is required");
  ExpectRefusal("llama", {}, "--model is required");
}

TEST(Llama, DecodesAResidentModelWithOneLaunchOfAGraph) {
  SKIP_WITHOUT_SIMULATOR();
  const LlamaFolder model;
  model.Save(DType::kFloat32);
  example::Llama llama = model.Open(kGpu0, {.budget = kAmpleBudget});
  ToVector<float>(llama.Forward({5}));

  const CudaCalls graphs("cudaGraphLaunch");
  const CudaCalls products("cublasGemmStridedBatchedEx");
  const CudaCalls events("cudaEventRecord");
  const Stalled stalled(ContextStream(kGpu0));
  EXPECT_FALSE(stalled.Blocks([&] { llama.Forward({159}); }));
  graphs.Expect(1);
  products.Expect(0);
  events.Expect(0);
}

// The weights are pinned. From the file, the host would wait for a staging buffer while the
// products are held back, and the log leaves out the order of what the host has seen finish.
TEST(Llama, QueuesAPassWithoutWaitingAndItsUploadsAreFreeToOverlapItsProducts) {
  SKIP_WITHOUT_SIMULATOR();
  const LlamaFolder model;
  model.Save(DType::kFloat32);
  example::Llama llama = model.Open(kGpu0, {.budget = kTightBudget, .pinned_budget = kAmpleBudget});
  for (const std::int64_t token : kPrompt) ToVector<float>(llama.Forward({token}));

  const Stream& compute = ContextStream(kGpu0);
  const Stalled stalled(compute);
  cuda_sim::StartLog();
  EXPECT_FALSE(stalled.Blocks([&] { llama.Forward({1}); }));
  std::vector<cuda_sim::LoggedWork> uploads;
  std::vector<cuda_sim::LoggedWork> products;
  for (const cuda_sim::LoggedWork& work : cuda_sim::EndLog()) {
    const bool computes = work.stream == reinterpret_cast<std::uintptr_t>(compute.native_handle());
    if (!computes && work.call == "cudaMemcpyAsync") uploads.push_back(work);
    if (computes && work.call.starts_with("cublas")) products.push_back(work);
  }

  const auto overlaps = [&](const cuda_sim::LoggedWork& upload) {
    return std::ranges::any_of(products, [&](const cuda_sim::LoggedWork& product) {
      return !upload.Follows(product) && !product.Follows(upload);
    });
  };
  ASSERT_GE(uploads.size(), 5 * ReferenceLlama::kLayers);
  // Those at a pass's ends may have no product beside them. With room for one weight, 30% have one.
  EXPECT_GE(std::ranges::count_if(uploads, overlaps), 0.75 * uploads.size());
}

}  // namespace
}  // namespace paddle_lite::test
