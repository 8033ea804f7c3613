// Runs the manual's examples as they are written. Each test supplies what its example leaves to the
// reader, and checks the outcome. The tests of Eigen and MPI include theirs.
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "manual/embedding_0.inc"
#include "platform/cuda/runtime.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;

class ManualTest : public OnEachPlace {
 protected:
  Tensor Filled(const Shape& dims, float value, DType dtype = DType::kFloat32) const {
    return Full(dims, value, dtype, GetParam());
  }
  static bool AllAre(const Tensor& tensor, float value) {
    return tensor.numel() > 0 && ToVector<float>(tensor) == Floats(tensor.numel(), value);
  }

  const Place place = GetParam();
};
INSTANTIATE_TEST_SUITE_P(, ManualTest, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(ManualTest, Flags) {
  const std::string before = GetFlag("cuda_pinned_memory_limit_mb");
#include "manual/flags_0.inc"
  EXPECT_EQ(memory::GetStats(CUDAPinnedPlace()).limit, std::size_t{512} << 20);
  SetFlag("cuda_pinned_memory_limit_mb", before);
}

TEST_P(ManualTest, MemoryLimit) {
  const memory::Stats before = memory::GetStats(place);
  testing::internal::CaptureStderr();
#include "manual/memory_0.inc"
  const std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_NE(printed.find("Out of memory"), std::string::npos) << printed;
  EXPECT_EQ(stats.limit, std::size_t{64} << 20);
  EXPECT_EQ(stats.allocated - before.allocated, fits.nbytes());
  memory::SetLimit(place, before.limit);
}

TEST_P(ManualTest, RawBytes) {
  const std::size_t bytes = 512;
  const Stream stream(place);
  const Stream second_stream(place);
#include "manual/memory_1.inc"
  EXPECT_NE(block.ptr(), other.ptr());
  EXPECT_GE(memory::Used(place), 2 * bytes);
}

TEST(Manual, Resource) {
  const std::size_t before = memory::Used(kPinned);
#include "manual/memory_2.inc"
  EXPECT_GE(memory::Used(kPinned) - before, staged.size() * sizeof(float));
}

TEST(Manual, Contexts) {
  SKIP_WITHOUT(kGpu0);
  const Tensor x = Full({2, 3}, 1, DType::kFloat32, kGpu0);
  const Tensor weight = Full({3, 2}, 2, DType::kFloat32, kGpu0);
  const auto LaunchMyGemm = [](cublasContext* handle, float*) { EXPECT_NE(handle, nullptr); };
#include "manual/contexts_0.inc"
  EXPECT_EQ(ToVector<float>(y), Floats(4, 6));
}

TEST_P(ManualTest, Arenas) {
#include "manual/arenas_0.inc"
  EXPECT_EQ(weight.Slice(9, 10).item<float>(), 7);
  EXPECT_EQ(keys.Slice(9, 10).item<float>(), 0);
}

TEST_P(ManualTest, Tensors) {
#include "manual/tensors_0.inc"
  EXPECT_EQ(copy.dtype(), DType::kBFloat16);
  EXPECT_EQ(values, Floats({1, 0, 3, 4, 0, 6}));
}

TEST_P(ManualTest, Graphs) {
  const Tensor embedding = FromVector<float>({1, 2, 3}, place).Unsqueeze(1);
  const Tensor head = Filled({1, 2}, 5);
#include "manual/graphs_0.inc"
  EXPECT_EQ(scores, Floats({15, 15}));
}

TEST_P(ManualTest, Float8Matmul) {
  const Tensor a8 = Filled({2, 4}, 1, DType::kFloat8E4M3);
  const Tensor b8 = Filled({4, 3}, 2, DType::kFloat8E4M3);
  const Tensor per_row = Filled({2, 1}, 0.5);
  const Tensor one = Filled({}, 3);
#include "manual/matmul_1.inc"
  EXPECT_TRUE(y.dtype() == DType::kBFloat16 && AllAre(y, 12));
}

TEST_P(ManualTest, OwnKernel) {
  const Stream stream(place);
  const Tensor in = Filled({4}, 3);
  const Tensor out = Filled({4}, 0);
  const auto LaunchMyKernel = [&](float* to, const float* from, CUstream_st* handle) {
    if (handle == nullptr) return void(std::memcpy(to, from, in.nbytes()));
    cuda::QueueCopy({0, handle}, place, to, place, from, in.nbytes());
  };
#include "manual/tensors_1.inc"
  EXPECT_TRUE(AllAre(out, 3));
}

TEST_P(ManualTest, Matmul) {
  const Tensor query = Filled({1, 2, 3, 4}, 1);
  const Tensor key = Filled({1, 2, 5, 4}, 2);
  const Tensor x = Filled({2, 3}, 1);
  const Tensor weight = Filled({3, 2}, 2);
  const Tensor y = Filled({2, 2}, 9);
  const Stream stream(place);
#include "manual/matmul_0.inc"
  EXPECT_EQ(scores.dims(), Shape({1, 2, 3, 5}));
  EXPECT_TRUE(AllAre(scores, 8) && AllAre(y, 6));
}

TEST_P(ManualTest, Norms) {
  const Tensor a = Filled({1}, 3);
  const Tensor b = Filled({1}, -4);
  const std::vector<Tensor> gradients = {a, b};
  const Stream stream(place);
  const auto SkipThisStep = [] { ADD_FAILURE(); };
#include "manual/norms_0.inc"
  EXPECT_TRUE(AllAre(norm, 5) && AllAre(most, 4) && AllAre(before, 5));
  EXPECT_NEAR(a.item<float>(), 0.6, 1e-6);
}

TEST_P(ManualTest, NormsAcrossRanks) {
  const ProcessGroup model_group = ProcessGroup::FromEnvironment();
  const ProcessGroup expert_group = model_group.Subgroup({0});
  const std::vector<Tensor> sharded = {Filled({1}, 3)};
  const std::vector<Tensor> layer_norms = {Filled({1}, 4)};
#include "manual/norms_1.inc"
  EXPECT_TRUE(AllAre(norm, 5));
  EXPECT_NEAR(layer_norms[0].item<float>(), 0.8, 1e-6);
}

TEST_P(ManualTest, Ranks) {
  const Tensor gradient = Filled({3}, 2);
#include "manual/ranks_0.inc"
  EXPECT_TRUE(AllAre(gradient, 2));

  const ProcessGroup& group = world;
  const std::int64_t rows = 2;
  const std::int64_t columns = 3;
  const Tensor mine = Filled({rows, columns}, 7);
  const Tensor theirs = Filled({rows, columns}, 0);
#include "manual/ranks_3.inc"
  EXPECT_TRUE(AllAre(theirs, 7));

  const Tensor& tokens = mine;
  const Tensor routed = Filled({rows, columns}, 0);
  const std::vector<std::int64_t> sent = {rows};
  const std::vector<std::int64_t> received = {rows};
#include "manual/ranks_1.inc"
  EXPECT_TRUE(AllAre(routed, 7));
}

TEST_P(ManualTest, Callbacks) {
  struct {
    void AllGather(void* all, const void* mine, std::size_t bytes) {
      std::memcpy(all, mine, bytes);
      ++calls;
    }
    int calls = 0;
  } network;
  const int rank = 0;
  const int size = 1;
#include "manual/machines_1.inc"
  EXPECT_EQ(group.size(), 1);
  EXPECT_GT(network.calls, 0);
}

TEST_P(ManualTest, FusedMatmuls) {
  const ProcessGroup group = ProcessGroup::FromEnvironment();
  const Tensor x = Filled({2, 3, 4}, 1);
  const Tensor wq = Filled({4, 5}, 2);
  const Tensor wv = Filled({4, 5}, 3);
  const Tensor &h = x, &w = wq;
  const Tensor q = Filled({2, 3, 5}, 0);
  const Tensor v = q.Clone();
  const Tensor y = q.Clone();
#include "manual/fused_0.inc"
  EXPECT_TRUE(AllAre(q, 8) && AllAre(v, 12) && AllAre(y, 8));

  const Tensor a8 = Filled({3, 4}, 1, DType::kFloat8E4M3);
  const Tensor b8 = Filled({4, 5}, 2, DType::kFloat8E5M2);
  const Tensor per_row = Filled({3, 1}, 3);
  const Tensor per_tensor = Filled({}, 0.5);
  const Tensor out = Filled({3, 5}, 0);
#include "manual/fused_1.inc"
  EXPECT_TRUE(AllAre(out, 12));
}

TEST_P(ManualTest, Checkpoints) {
  const TempFolder folder;
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder.path());
  std::filesystem::create_directory("gpt2");
  SaveSafetensors(
      "gpt2/model.safetensors",
      {{"wte.weight", Filled({2}, 5)},
       {"h.0.mlp.c_fc.weight", FromVector({1.F, 2.F, 3.F, 4.F}, kCpu).Reshape({2, 2})}});
#include "manual/checkpoints_0.inc"
  EXPECT_TRUE(AllAre(embedding, 5));
  EXPECT_EQ(SafetensorsReader("copy.safetensors").names(), reader.names());

  std::filesystem::create_directory("unet");
  SaveSafetensors("unet/model.fp16.safetensors", {{"w", Filled({1}, 2)}});
#include "manual/checkpoints_1.inc"
  EXPECT_TRUE(AllAre(half.at("w"), 2));
  EXPECT_EQ(stage.names(), reader.names());

  const std::int64_t rank = 1;
  const std::int64_t ranks = 2;
#include "manual/checkpoints_2.inc"
  EXPECT_EQ(halved.at("wte.weight").dtype(), DType::kBFloat16);
  EXPECT_EQ(ToVector<float>(columns), Floats({2, 4}));
#include "manual/checkpoints_4.inc"
  EXPECT_TRUE(AllAre(table, 5));
  std::filesystem::current_path(before);
}

TEST_P(ManualTest, ReadInto) {
  const TempFolder folder;
  const Tensor all = FromVector<float>({1, 2, 3, 4, 5, 6}, kCpu).Reshape({6, 1});
  SaveSafetensors(folder.path() + "/m",
                  {{"q", all.Slice(0, 2)}, {"k", all.Slice(2, 4)}, {"v", all.Slice(4, 6)}});
  const CheckpointReader reader(folder.path() + "/m");
  const std::int64_t rows = 1;
  const std::int64_t width = 1;
  const std::int64_t rank = 1;
#include "manual/checkpoints_3.inc"
  EXPECT_EQ(ToVector<float>(qkv), Floats({2, 4, 6}));
}

TEST_P(ManualTest, Formats) {
  const TempFolder folder;
  const std::string header = R"({"w":{"dtype":"F6_E2M3","shape":[4],"data_offsets":[0,3]}})";
  const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
  const CheckpointReader reader(folder.Write("m", length + header + "abc"));
  const std::string name = "w";
  testing::internal::CaptureStdout();
#include "manual/formats_0.inc"
  std::cout.flush();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "F6_E2M3 [4] in [3]\n");
}

TEST_P(ManualTest, Offload) {
#include "manual/offload_0.inc"
  EXPECT_EQ(moments.place(), place);
  EXPECT_TRUE(AllAre(moments.Slice(0, 1), 1));
#include "manual/offload_1.inc"
  EXPECT_TRUE(AllAre(x, 32 * 32 * 32));
}

TEST_P(ManualTest, Weights) {
  const TempFolder folder;
  const std::string path = folder.path() + "/model.safetensors";
  std::map<std::string, Tensor> layers;
  for (int i = 0; i < 6; ++i) layers[StrCat("layers.", i, ".weight")] = Filled({64, 64}, 1.0F / 32);
  SaveSafetensors(path, layers);
#include "manual/weights_0.inc"
  EXPECT_TRUE(AllAre(x, 64));
}

TEST_P(ManualTest, State) {
  const TempFolder parent;
  const std::string folder = parent.path() + "/state";
  const ProcessGroup world = ProcessGroup::FromEnvironment();
  const Tensor rows = Filled({2, 3}, 5);
  const Tensor step = Filled({}, 12);
  const Tensor seed = Filled({1}, 7);
#include "manual/state_0.inc"
  EXPECT_TRUE(AllAre(rows, 5));
}

TEST_P(ManualTest, Recording) {
  const TempFolder folder;
  const std::string path = folder.path() + "/job.trace";
  SetFlag("memory_trace_file", path);
#include "manual/recording_0.inc"
  Filled({1}, 0);
  SetFlag("memory_trace_file", "");
  const std::string text = ReadFile(path);
  EXPECT_NE(text.find("\nscope forward/layer 3\n"), std::string::npos) << text;
}

TEST_P(ManualTest, Migrating) {
#include "manual/migrating_0.inc"
  EXPECT_TRUE(AllAre(on_device, 1.5));
}

}  // namespace
}  // namespace paddle_lite::test
