// Finding and validating the files of a checkpoint.
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>

#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

class Checkpoint : public testing::Test {
 protected:
  testing::AssertionResult Loads(const std::string& path) const {
    return Holds(LoadSafetensors(path, kCpu), model_);
  }
  static testing::AssertionResult Refuses(const std::string& path, ErrorCode code,
                                          std::initializer_list<std::string_view> words) {
    return Throws(code, words, [&] { LoadSafetensors(path, kCpu); });
  }

  const TempFolder folder_;
  const fs::path root_ = folder_.path();
  const Model model_ = {Random("embed", "F32", {13, 9}), Random("layer.bias", "F16", {9}),
                        Random("layer.weight", "BF16", {9, 9})};
};

TEST_F(Checkpoint, ReaderDescribesItWithoutAllocating) {
  const SafetensorsReader reader(folder_.Write("m", Encode(model_, R"({"format":"pt"})")));
  EXPECT_EQ(reader.names(), (std::vector<std::string>{"embed", "layer.bias", "layer.weight"}));
  EXPECT_EQ(reader.dims("embed"), Shape({13, 9}));
  EXPECT_EQ(reader.dtype("layer.bias"), DType::kFloat16);
  EXPECT_EQ(reader.metadata(), (std::map<std::string, std::string>{{"format", "pt"}}));
  EXPECT_EQ(memory::GetStats(kCpu).peak_reserved, 0);
  EXPECT_TRUE(Throws(kNotFound, {"'layer'"}, [&] { reader.dims("layer"); }));
  EXPECT_TRUE(Throws(kNotFound, {"'z'"}, [&] { reader.Read("z", kCpu); }));
}

TEST_F(Checkpoint, ReaderOutlivesAChangeOfWorkingDirectory) {
  folder_.Write("m", Encode(model_));
  const fs::path before = fs::current_path();
  fs::current_path(root_);
  const SafetensorsReader reader("m");
  fs::current_path(before);
  EXPECT_TRUE(Holds(reader.ReadAll(kCpu), model_));
}

TEST_F(Checkpoint, ShardsLoadByIndexOrFolder) {
  EXPECT_TRUE(Loads(WriteShards(folder_, model_, 2)));
  folder_.Write("consolidated.safetensors", "not named by the index");
  EXPECT_TRUE(Loads(root_));
  EXPECT_TRUE(Loads(root_ / ""));
}

TEST_F(Checkpoint, TheShardsHeadersHaveALimitTogether) {
  if (kSanitized) GTEST_SKIP() << "too slow with shadow memory";
  const std::string padded = folder_.Write("0", Encode(model_, "", 70'000'000));
  for (const char* link : {"1", "2"}) fs::create_symlink(padded, root_ / link);
  const std::string index = folder_.Write(
      "m.json", R"({"weight_map": {"embed": "0", "layer.bias": "1", "layer.weight": "2"}})");
  EXPECT_TRUE(Refuses(index, kOutOfRange, {"together", "200000000"}));
}

TEST_F(Checkpoint, IndexMayComeFromWindows) {
  std::string text = "\xef\xbb\xbf";
  for (const char letter : ReadFile(WriteShards(folder_, model_, 2))) {
    text += letter == '\n' ? "\r\n" : std::string(1, letter);
  }
  EXPECT_TRUE(Loads(folder_.Write("INDEX.JSON", text)));
  EXPECT_TRUE(Refuses(folder_.Write("wide.json", {"\xff\xfe{\0}\0", 6}), kInvalidArgument,
                      {"UTF-16", "UTF-8"}));
}

TEST_F(Checkpoint, EveryFileMayBeALinkOutOfTheFolder) {
  const TempFolder snapshot;
  WriteShards(folder_, model_, 3);
  int blob = 0;
  for (const std::string& name : Listing(folder_)) {
    const fs::path target = root_ / std::to_string(blob++);
    fs::rename(root_ / name, target);
    fs::create_symlink(target, fs::path(snapshot.path()) / name);
  }
  EXPECT_TRUE(Loads(snapshot.path()));
}

TEST_F(Checkpoint, IndexPicksAmongDuplicatesAndMetadataMerges) {
  const std::string index = WriteShards(folder_, model_, 2);
  folder_.Write("part-0.safetensors",
                Encode({model_[0], Random("layer.bias", "U8", {1}), model_[2]},
                       R"({"both":"0","first":"0"})"));
  folder_.Write("part-1.safetensors", Encode({Random("embed", "F32", {13, 9}), model_[1]},
                                             R"({"both":"1","second":"1"})"));
  EXPECT_TRUE(Loads(index));
  EXPECT_EQ(SafetensorsReader(index).metadata(),
            (std::map<std::string, std::string>{{"both", "0"}, {"first", "0"}, {"second", "1"}}));
}

TEST_F(Checkpoint, BadLastShardIsFoundBeforeAnythingIsAllocated) {
  const std::string index = WriteShards(folder_, model_, 3);
  const fs::path last = root_ / "part-2.safetensors";
  fs::resize_file(last, fs::file_size(last) - 1);
  EXPECT_TRUE(Refuses(index, kInvalidArgument, {"part-2", "truncated"}));
  folder_.Write("part-2.safetensors", Encode({Random("other", "U8", {1})}));
  EXPECT_TRUE(Refuses(index, kInvalidArgument, {"part-2", "'layer.weight'", "lacks"}));
  fs::remove(last);
  EXPECT_TRUE(Refuses(index, kNotFound, {"part-2", "missing"}));
  EXPECT_EQ(memory::GetStats(kCpu).peak_reserved, 0);
}

TEST_F(Checkpoint, ThousandsOfShardsNeedFewDescriptors) {
  Model model;
  for (int i = 0; i < 2000; ++i) model.push_back(Random(std::to_string(i), "I32", {3}));
  const std::string index = WriteShards(folder_, model, model.size());
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few = {64, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  EXPECT_NO_THROW(EXPECT_TRUE(Holds(LoadSafetensors(index, kCpu), model)));
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(Checkpoint, FolderTakesItsOnlyFileOrTheUsualName) {
  folder_.Write("._a.safetensors", "a resource fork");
  folder_.Write("config.json", "{}");
  folder_.Write("a.safetensors", Encode(model_));
  EXPECT_TRUE(Loads(root_));
  folder_.Write("b.safetensors", Encode({}));
  EXPECT_TRUE(Refuses(root_, kInvalidArgument, {"'a.safetensors', 'b.safetensors'", "Give"}));
  fs::rename(root_ / "a.safetensors", root_ / "model.safetensors");
  EXPECT_TRUE(Loads(root_));
}

TEST_F(Checkpoint, FolderTakesItsOnlyIndex) {
  fs::rename(WriteShards(folder_, model_, 2), root_ / "unet.safetensors.index.fp16.json");
  EXPECT_TRUE(Loads(root_));
  fs::copy(root_ / "unet.safetensors.index.fp16.json", root_ / "vae.safetensors.index.json");
  EXPECT_TRUE(Refuses(root_, kInvalidArgument, {"several", "index.fp16.json"}));
}

TEST_F(Checkpoint, FolderWithShardsAndAWholeModelIsAmbiguous) {
  WriteShards(folder_, model_, 2);
  folder_.Write("model.safetensors", Encode({model_[0]}));
  EXPECT_TRUE(Refuses(root_, kInvalidArgument, {"several", "'model.safetensors'", "index.json"}));
  folder_.Write("model.safetensors.index.json", R"({"weight_map":{"embed":"model.safetensors"}})");
  EXPECT_TRUE(Holds(LoadSafetensors(root_, kCpu), {model_[0]}));
}

TEST_F(Checkpoint, FolderWithoutOneSaysWhatItHas) {
  EXPECT_TRUE(Refuses(root_, kNotFound, {"no *.safetensors"}));
  folder_.Write("vae/config.json", "{}");
  EXPECT_TRUE(Refuses(root_, kNotFound, {"subfolder ('vae')"}));
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json", "q4.gguf"}) {
    folder_.Write(name, "");
  }
  EXPECT_TRUE(Refuses(root_, kNotFound, {"'pytorch_model.bin', 'q4.gguf'", "convert"}));
  folder_.Write("model-00001-of-00002.safetensors", Encode(model_));
  EXPECT_TRUE(Refuses(root_, kNotFound, {"00001-of-00002", "no index"}));
}

TEST_F(Checkpoint, OtherFormatsAreNamed) {
  const std::string zeros(64, '\0');
  for (const auto& [content, words] : std::map<std::string, std::string_view>{
           {"version https://git-lfs.github.com/spec/v1\noid sha256:ab\n", "git lfs pull"},
           {"\n<!doctype html><title>Sign in</title>", "HTML"},
           {"PK\3\4" + zeros, "zip"},
           {"\x80\2\x8a\nl\xfc\x9c" + zeros, "pickle"},
           {"GGUF\3" + zeros, "GGUF"},
           {"\x89HDF\r\n" + zeros, "HDF5"},
           {"\x1f\x8b\x08" + zeros, "gzip"}}) {
    for (const char* name : {"model.safetensors", "index.json"}) {
      EXPECT_TRUE(Refuses(folder_.Write(name, content), kInvalidArgument, {name, words}));
    }
  }
  EXPECT_TRUE(Refuses(folder_.Write("m", zeros), kInvalidArgument, {"not a safetensors file"}));
  EXPECT_TRUE(
      Refuses(folder_.Write("m", "Entry not found"), kInvalidArgument, {"Entry not found"}));
}

TEST_F(Checkpoint, HeaderLengthMayLookLikeAnotherFormat) {
  for (const std::size_t length : {0x0280, 0x213C, 0xFEFF}) {  // Pickle, "<!" and UTF-16.
    EXPECT_TRUE(Loads(folder_.Write("m", Encode(model_, "", length))));
  }
}

TEST_F(Checkpoint, FileCutAnywhereIsCalledTruncated) {
  const std::string whole = Encode({model_[1]});
  EXPECT_TRUE(Refuses(folder_.Write("m", ""), kInvalidArgument, {"empty"}));
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_TRUE(
        Refuses(folder_.Write("m", whole.substr(0, size)), kInvalidArgument, {"truncated"}));
  }
}

TEST_F(Checkpoint, OversizedHeaderOrIndexIsNotRead) {
  const std::string file = folder_.Write("m", {"\x01\xe1\xf5\x05\0\0\0\0{}", 10});  // 100,000,001
  const std::string index = folder_.Write("index.json", "{}");
  for (const std::string& path : {file, index}) fs::resize_file(path, 100'000'009);
  EXPECT_TRUE(Refuses(file, kInvalidArgument, {"header", "100000000"}));
  EXPECT_TRUE(Refuses(index, kOutOfRange, {"100000009", "100000000"}));
}

TEST_F(Checkpoint, WhatIsNotAFileIsRefusedAtOnce) {
  EXPECT_TRUE(Refuses(root_ / "nothing", kNotFound, {"nothing", "No such file"}));
  EXPECT_TRUE(Refuses("", kInvalidArgument, {"not a path"}));
  ASSERT_EQ(mkfifo((root_ / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(Refuses(root_ / "pipe", kInvalidArgument, {"not a regular file"}));
}

}  // namespace
}  // namespace paddle_lite::test
