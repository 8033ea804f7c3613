// What CheckpointReader does with files: mapping them, holding them open, and reading them cold.
#include <sys/resource.h>

#include <filesystem>

#include "framework/io/file/direct_file.h"
#include "tests/framework/io/files.h"
#include "tests/framework/io/other_files.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

std::size_t CountMappings(const std::string& path) {
  const std::string maps = ReadFile("/proc/self/maps");
  return std::ranges::count_if(Split(maps, '\n'),
                               [&](std::string_view line) { return line.ends_with(path); });
}

TEST(Map, IsOneMappingThatOutlivesTheReader) {
  const TempFolder folder;
  const Model model = {Random("a", "F32", {5, 3}), Random("b", "I16", {7}), Random("c", "U8", {1}),
                       Random("unaligned", "F64", {2}), Random("none", "F32", {0})};
  const std::string path = folder.Write("m", Encode(model, "", 8));
  Tensors mapped;
  {
    const CheckpointReader reader(path);
    reader.ReadAll(kCpu);
    EXPECT_EQ(CountMappings(path), 0);
    for (const Stored& stored : model) mapped[stored.name] = reader.Map(stored.name);
  }
  EXPECT_EQ(CountMappings(path), 1);
  EXPECT_EQ(Address(mapped["b"].data<const void>()) - Address(mapped["a"].data<const void>()), 60);
  EXPECT_EQ(Address(mapped["unaligned"].data<const void>()) % 8, 0);
  EXPECT_TRUE(Holds(mapped, model));
  for (const char* name : {"a", "unaligned"}) {
    EXPECT_TRUE(Throws(kPreconditionNotMet, {"read-only"}, [&] { mapped[name].Fill(0); }));
  }
  mapped.clear();
  EXPECT_EQ(CountMappings(path), 0);
}

TEST(Map, KeepsTheStoredStrides) {
  const TempFolder folder;
  const Tensor mapped =
      CheckpointReader(folder.Write("m", Npy("|u1", {2, 3}, "adbecf", true))).Map("tensor");
  EXPECT_EQ(mapped.strides(), (Shape{1, 2}));
  EXPECT_EQ(ToVector<std::uint8_t>(mapped), (std::vector<std::uint8_t>{97, 98, 99, 100, 101, 102}));
}

Model OneByteEach(int count) {
  Model model;
  for (int i = 0; i < count; ++i) model.push_back(Random(StrCat(i), "U8", {1}));
  return model;
}

class WithDescriptors : public testing::Test {
 protected:
  WithDescriptors() { getrlimit(RLIMIT_NOFILE, &before_); }
  ~WithDescriptors() override { setrlimit(RLIMIT_NOFILE, &before_); }

  void Allow(rlim_t count) const {
    const rlimit limit = {count, before_.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  }

  rlimit before_ = {};
  const TempFolder folder_;
};

TEST_F(WithDescriptors, AReaderKeepsTheFirst256Versions) {
  Allow(1024);
  const Model model = OneByteEach(260);
  const std::string index = WriteShards(folder_, model, 260);
  const std::ptrdiff_t open = CountEntries("/proc/self/fd");
  const CheckpointReader reader(index);
  EXPECT_EQ(CountEntries("/proc/self/fd"), open + 256);
  int kept = 0;
  for (const Stored& stored : model) {
    const std::string shard = StrCat(folder_.path(), "/part-", stored.name, ".safetensors");
    fs::rename(folder_.Write("new", "another version"), shard);
    try {
      EXPECT_TRUE(Holds({{stored.name, reader.Read(stored.name, kCpu)}}, {stored}));
      EXPECT_TRUE(Holds({{stored.name, reader.Map(stored.name)}}, {stored}));
      ++kept;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), kPreconditionNotMet);
    }
  }
  EXPECT_EQ(kept, 256);
}

TEST_F(WithDescriptors, FewAreEnough) {
  const Model model = OneByteEach(100);
  const std::string index = WriteShards(folder_, model, 100);
  Allow(CountEntries("/proc/self/fd") + 40);
  EXPECT_TRUE(Holds(LoadCheckpoint(index, kCpu), model));
}

TEST(HeldFile, RewrittenInPlaceIsAnErrorBeforeAnyWrite) {
  const TempFolder folder;
  const CheckpointReader reader(folder.Write("m", Npy("|u1", {1}, "a")));
  folder.Write("m", Npy("|u1", {1}, "b"));
  const Tensor into = Zeros({1}, DType::kUInt8, kCpu);
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"changed"}, [&] {
    reader.ReadInto({{"tensor", into}});
  }));
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"changed"}, [&] { reader.Map("tensor"); }));
  EXPECT_EQ(into.item<int>(), 0);
}

TEST(MissingShards, AreErrorsOnlyWhenRead) {
  const TempFolder folder;
  const Model model = OneByteEach(2);
  const std::string index = WriteShards(folder, model, 2);
  fs::remove(folder.path() + "/part-0.safetensors");
  EXPECT_TRUE(Throws(kNotFound, {"part-0"}, [&] { CheckpointReader{index}; }));
  const CheckpointReader reader(index, {.allow_missing_shards = true});
  EXPECT_TRUE(reader.contains("0"));
  EXPECT_TRUE(Holds({{"1", reader.Read("1", kCpu)}}, {model[1]}));
  EXPECT_TRUE(Throws(kNotFound, {"'0'", "part-0"}, [&] { reader.Read("0", kCpu); }));
  EXPECT_TRUE(Throws(kNotFound, {"part-0"}, [&] { reader.ReadAll(kCpu); }));
}

TEST(AnyFolder, PrefersSafetensorsAndTheUsualNames) {
  const auto picks = [](const std::vector<std::string>& files, const std::string& variant = "") {
    const TempFolder folder;
    for (const std::string& file : files) folder.Write(file, Encode({Random(file, "U8", {1})}));
    try {
      return CheckpointReader(folder.path(), {.variant = variant}).names().at(0);
    } catch (const Error& error) {
      const std::string message = error.what();
      return message.substr(message.find("has ") + 4, 20);
    }
  };
  EXPECT_EQ(picks({"pytorch_model.bin", "x.safetensors"}), "x.safetensors");
  EXPECT_EQ(picks({"pytorch_model.bin", "openvino_model.bin", "a.npy"}), "pytorch_model.bin");
  EXPECT_EQ(picks({"adapter_model.bin", "training_args.bin"}), "adapter_model.bin");
  EXPECT_EQ(picks({"net.pdparams", "net.pdopt"}), "net.pdparams");
  EXPECT_EQ(picks({"model.safetensors.index.json", "pytorch_model.bin"}), "pytorch_model.bin");
  EXPECT_EQ(picks({"model.fp16.safetensors", "pytorch_model.bin"}), "pytorch_model.bin");
  EXPECT_EQ(picks({"model.fp16.safetensors", "stats.pt"}), "model.fp16.safetensors");
  EXPECT_EQ(picks({"sd_ema.ckpt", "sd-non-ema.ckpt"}, "ema"), "sd_ema.ckpt");
  EXPECT_EQ(picks({"model_best.pth.tar"}), "model_best.pth.tar");
  EXPECT_EQ(picks({"net.pdopt"}), "net.pdopt");
  EXPECT_EQ(picks({"a.pt", "a.gguf"}), "several checkpoints ");
  EXPECT_EQ(picks({"tf_model.h5", "optimizer.pt"}), "no checkpoint file, ");

  const std::vector<std::string> files = {"model.safetensors", "model.fp16.safetensors",
                                          "x.fp16.safetensors", "model.non_ema.bin"};
  EXPECT_EQ(picks(files), "model.safetensors");
  EXPECT_EQ(picks(files, "FP16"), "model.fp16.safetensors");
  EXPECT_EQ(picks(files, "non_ema"), "model.non_ema.bin");
  EXPECT_EQ(picks(files, "ema"), "no variant 'ema', on");
}

TEST(AnyFolder, AFileMustBeTheVariantThatIsAsked) {
  const TempFolder folder;
  const std::string path = folder.Write("model.fp16.safetensors", Encode({}));
  EXPECT_NO_THROW(CheckpointReader(path, {.variant = "fp16"}));
  EXPECT_TRUE(Throws(kInvalidArgument, {"variant 'bf16'"},
                     [&] { CheckpointReader(path, {.variant = "bf16"}); }));
}

class ColdLoad : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(ColdLoad);

TEST_P(ColdLoad, PassesTheCacheOnceAndFillsItTheSecondTime) {
  const TempFolder folder;
  if (!HasDirectReads(folder)) GTEST_SKIP() << "this file system has no direct reads";
  const Model model = {Random("odd", "U8", {3}), Random("large", "I32", {25 * kMiB + 1}),
                       Random("small", "I16", {5})};
  const std::string path = folder.Write("m", Encode(model));
  const CheckpointReader reader(path);
  EvictFromPageCache(path);
  EXPECT_TRUE(Holds(reader.ReadAll(GetParam()), model, GetParam()));
  EXPECT_LT(CachedShare(path), 0.25);
  reader.ReadAll(GetParam());
  EXPECT_GT(CachedShare(path), 0.75);

  if (is_gpu_place(GetParam())) return;  // The simulator would take long over the cast.
  EvictFromPageCache(path);
  const Tensor wide = Empty({25 * kMiB}, DType::kInt64, GetParam());
  reader.ReadInto({{"large", wide, {1}}});
  EXPECT_LT(CachedShare(path), 0.25);
  EXPECT_TRUE(Holds({{"large", wide.To(kCpu, DType::kInt32)}},
                    {{"large", "I32", {25 * kMiB}, model[1].bytes.substr(4)}}));
}

}  // namespace
}  // namespace paddle_lite::test
