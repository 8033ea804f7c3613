// Which checkpoint a folder stands for, with the names that transformers and diffusers write.
#include <filesystem>

#include "platform/base/text.h"
#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

class Folder : public testing::Test {
 protected:
  static Model NewModel() { return {Random("a", "F32", {3}), Random("b", "F16", {2})}; }

  // Two shards, whose names have `before` and `after` around their numbers.
  Model WriteSet(const std::string& before, const std::string& index = "",
                 const std::string& after = "") const {
    Model model = NewModel();
    const std::string first = before + "-00001-of-00002" + after + ".safetensors";
    const std::string second = before + "-00002-of-00002" + after + ".safetensors";
    folder_.Write(first, Encode({model[0]}));
    folder_.Write(second, Encode({model[1]}));
    if (!index.empty()) WriteIndex(index, first, second);
    return model;
  }
  void WriteIndex(const std::string& name, const std::string& a, const std::string& b) const {
    folder_.Write(name, StrCat(R"({"weight_map":{"a":")", a, R"(","b":")", b, R"("}})"));
  }
  Model WriteFile(const std::string& name) const {
    Model model = NewModel();
    folder_.Write(name, Encode(model));
    return model;
  }
  void Clear() const {
    for (const std::string& name : Listing(folder_)) fs::remove_all(root_ / name);
  }

  testing::AssertionResult Loads(const Model& model) const {
    return Holds(LoadSafetensors(root_, kCpu), model);
  }
  testing::AssertionResult Refuses(ErrorCode code,
                                   std::initializer_list<std::string_view> words) const {
    return Throws(code, words, [&] { LoadSafetensors(root_, kCpu); });
  }

  const TempFolder folder_;
  const fs::path root_ = folder_.path();
};

TEST_F(Folder, AFileBesideShardsIsAmbiguousWhateverTheStem) {
  for (const std::string stem : {"diffusion_pytorch_model", "model", "sd_v1.5", "unet.fp16"}) {
    SCOPED_TRACE(stem);
    const std::string file = stem + ".safetensors";
    const std::string index =
        stem == "unet.fp16" ? "unet.safetensors.index.fp16.json" : stem + ".safetensors.index.json";
    WriteSet(stem, index);
    WriteFile(file);
    EXPECT_TRUE(Refuses(kInvalidArgument, {"several", Quote(file), Quote(index)}));
    fs::remove(root_ / index);
    EXPECT_TRUE(Refuses(kInvalidArgument, {"several", Quote(file), "00001-of-00002"}));
    Clear();
  }
  WriteSet("old", "old.safetensors.index.json");
  WriteFile("new.safetensors");
  EXPECT_TRUE(
      Refuses(kInvalidArgument, {"several", "'new.safetensors'", "'old.safetensors.index"}));
}

TEST_F(Folder, PlainCheckpointWinsOverItsVariants) {
  const std::function<Model(const std::string&)> variants[] = {
      [&](const std::string& x) { return WriteFile(x + ".fp16.safetensors"); },
      [&](const std::string& x) { return WriteFile(x + ".non_ema.safetensors"); },
      [&](const std::string& x) { return WriteSet(x + ".fp16"); },
      [&](const std::string& x) {
        return WriteSet(x + ".fp16", x + ".safetensors.index.fp16.json");
      },
      [&](const std::string& x) {
        return WriteSet(x + ".fp16", x + ".fp16.safetensors.index.json");
      },
      [&](const std::string& x) {
        return WriteSet(x, x + ".safetensors.fp16.index.json", ".fp16");
      }};
  for (const std::string stem : {"x", "model", "sd_v1.5"}) {
    for (const auto& write_variant : variants) {
      EXPECT_TRUE(Loads(write_variant(stem)));
      EXPECT_TRUE(Loads(WriteFile(stem + ".safetensors")));
      fs::remove(root_ / (stem + ".safetensors"));
      EXPECT_TRUE(Loads(WriteSet(stem, stem + ".safetensors.index.json")));
      Clear();
    }
  }
}

TEST_F(Folder, VariantLoadsByItsPath) {
  WriteFile("x.safetensors");
  const Model half = WriteSet("x.fp16", "x.safetensors.index.fp16.json");
  EXPECT_TRUE(Holds(LoadSafetensors(root_ / "x.safetensors.index.fp16.json", kCpu), half));
}

TEST_F(Folder, TwoVariantsOrTwoVersionsAreAmbiguous) {
  WriteFile("x.bf16.safetensors");
  WriteSet("x.fp16", "x.safetensors.index.fp16.json");
  EXPECT_TRUE(Refuses(kInvalidArgument, {"several", "bf16", "fp16"}));
  Clear();
  for (const char* later : {"1", "final", "step2000", "v2", "internal"}) {
    WriteFile("llama-3.safetensors");
    WriteFile(StrCat("llama-3.", later, ".safetensors"));
    EXPECT_TRUE(Refuses(kInvalidArgument, {"several"})) << later;
    Clear();
  }
}

TEST_F(Folder, TensorsThatTheIndexOmitsAreLoaded) {
  Model model = NewModel();
  model.push_back(Random("draft_head", "F32", {4}));
  model.push_back(Random("alone", "U8", {4}));
  const auto shard = [](int number) { return StrCat("x-0000", number, "-of-00003.safetensors"); };
  folder_.Write(shard(1), Encode({model[0]}));
  folder_.Write(shard(2), Encode({model[1], model[2]}));
  folder_.Write(shard(3), Encode({model[3]}));
  WriteIndex("x.safetensors.index.json", shard(1), shard(2));
  EXPECT_TRUE(Loads(model));

  folder_.Write(shard(1), Encode({model[0], Random("draft_head", "F32", {4})}));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"'draft_head'", shard(1), shard(2), "index"}));
}

TEST_F(Folder, CompleteNumberedSetNeedsNoIndex) {
  Model model = WriteSet("model");
  EXPECT_TRUE(Loads(model));
  model.push_back(Random("zero", "U8", {1}));
  folder_.Write("model-00000-of-00002.safetensors", Encode({model[2]}));
  EXPECT_TRUE(Loads(model));

  folder_.Write("model-00002-of-00002.safetensors", Encode({model[0]}));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"'a'", "00001-of", "00002-of", "index"}));
  fs::remove(root_ / "model-00002-of-00002.safetensors");
  EXPECT_TRUE(Refuses(kNotFound, {"no index", "shard 2 of 2"}));
  Clear();
  WriteFile("x-1-of-4000000000.safetensors");
  EXPECT_TRUE(Refuses(kNotFound, {"shard 2 of 4000000000"}));
}

TEST_F(Folder, IndexOfAnotherBuildIsCalledThat) {
  WriteSet("model");
  WriteIndex("model.safetensors.index.json", "model-00001-of-00007.safetensors",
             "model-00007-of-00007.safetensors");
  EXPECT_TRUE(Refuses(kNotFound, {"another build", "00001-of-00007", "00001-of-00002", "Remove"}));
  fs::remove(root_ / "model-00002-of-00002.safetensors");
  WriteSet("model.fp16");
  EXPECT_TRUE(Refuses(kNotFound, {"00001-of-00007", "Download it"}));
  // As transformers leaves a folder when it saves a whole model over shards.
  Clear();
  WriteFile("model.safetensors");
  WriteIndex("model.safetensors.index.json", "model-00001-of-00002.safetensors",
             "model-00002-of-00002.safetensors");
  EXPECT_TRUE(Refuses(kNotFound, {"another build", "'model.safetensors'", "Remove"}));
}

TEST_F(Folder, IndexPicksBetweenTwoNumberedSets) {
  WriteFile("x-00001-of-00001.safetensors");
  const Model model = WriteSet("x", "x.safetensors.index.json");
  EXPECT_TRUE(Loads(model));
  fs::remove(root_ / "x.safetensors.index.json");
  EXPECT_TRUE(Refuses(kInvalidArgument, {"several", "of-00001", "of-00002"}));
}

TEST_F(Folder, HubCacheLoadsTheMainSnapshot) {
  folder_.Write("blobs/0", "");
  EXPECT_TRUE(Loads(WriteFile("snapshots/aaa/model.safetensors")));
  const Model main = WriteFile("snapshots/bbb/model.safetensors");
  EXPECT_TRUE(Refuses(kInvalidArgument, {"refs/main", "'aaa', 'bbb'"}));
  for (const char* ref : {"bbb", "bbb\r\n"}) {
    folder_.Write("refs/main", ref);
    EXPECT_TRUE(Loads(main));
  }
  for (const char* ref : {"ccc", "", "../snapshots/aaa"}) {
    folder_.Write("refs/main", ref);
    EXPECT_TRUE(Refuses(kNotFound, {"refs/main", Quote(ref), "'aaa', 'bbb'"}));
  }
}

TEST(NotAPath, IsRefusedWithWhatToDo) {
  for (const auto& [path, words] : std::map<std::string, std::string_view>{
           {"distilbert/distilgpt2", "hf download distilbert/distilgpt2"},
           {"Qwen/Qwen2.5-0.5B", "hf download Qwen/Qwen2.5-0.5B"},
           {"gpt2", "hf download gpt2"},
           {"https://example.invalid/model.safetensors", "URL"},
           {"s3://bucket/model", "URL"},
           {"~/x", "$HOME"}}) {
    EXPECT_TRUE(Throws(kNotFound, {Quote(path), words}, [&] { LoadSafetensors(path, kCpu); }));
  }
  for (const std::string path : {"absent.safetensors", "./absent", "/absent", "a/b/c"}) {
    EXPECT_TRUE(Throws(kNotFound, {"No such file"}, [&] { LoadSafetensors(path, kCpu); }));
    EXPECT_FALSE(Throws(kNotFound, {"hub"}, [&] { LoadSafetensors(path, kCpu); }));
  }
  EXPECT_TRUE(Throws(kNotFound, {"$HOME"}, [] { SaveSafetensors("~/x", {}); }));
  EXPECT_TRUE(Throws(kNotFound, {"URL"}, [] { SaveSafetensors("s3://bucket/x", {}); }));
}

}  // namespace
}  // namespace paddle_lite::test
