// Reading saved states and PyTorch's folders of ranks' shards.
#include <fstream>
#include <random>

#include "framework/io/internal.h"
#include "tests/framework/training/states.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;
using io::TensorBox;

std::int64_t Between(std::mt19937& random, std::int64_t least, std::int64_t most) {
  return std::uniform_int_distribution(least, most)(random);
}

Tensor ViewOf(Tensor tensor, const TensorBox& box) {
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    tensor = tensor.Slice(box.offsets[dim], box.offsets[dim] + box.dims[dim], dim);
  }
  return tensor;
}

std::vector<std::int64_t> AsVector(const Shape& shape) { return {shape.begin(), shape.end()}; }

TensorBox WholeBox(const Shape& dims) { return {std::vector<std::int64_t>(dims.size(), 0), dims}; }

TensorBox RandomBoxIn(const Shape& dims, std::mt19937& random) {
  TensorBox box;
  for (const std::int64_t size : dims) {
    box.offsets.push_back(Between(random, 0, size - 1));
    box.dims.push_back(Between(random, 1, size - box.offsets[-1]));
  }
  return box;
}

std::vector<TensorBox> RandomTiling(const Shape& dims, std::mt19937& random) {
  std::vector<TensorBox> boxes = {WholeBox(dims)};
  for (std::int64_t cuts = Between(random, 0, 6); cuts > 0; --cuts) {
    TensorBox& box = boxes[random() % boxes.size()];
    const int dim = static_cast<int>(random() % dims.size());
    TensorBox other = box;
    box.dims[dim] = Between(random, 0, box.dims[dim]);
    other.offsets[dim] += box.dims[dim];
    other.dims[dim] -= box.dims[dim];
    boxes.push_back(other);
  }
  return boxes;
}

TEST(Coverage, AgreesWithCountingEachElement) {
  std::mt19937 random(1);
  int faults = 0;
  for (int run = 0; run < 2000; ++run) {
    const Shape dims = {Between(random, 1, 4), Between(random, 1, 4), Between(random, 1, 4)};
    std::vector<TensorBox> boxes = RandomTiling(dims, random);
    if (run % 2 == 0) boxes[random() % boxes.size()] = RandomBoxIn(dims, random);
    const Tensor indices = Counting(dims);
    std::vector<std::size_t> counts(indices.numel());
    for (const TensorBox& box : boxes) {
      for (const std::int32_t index : IntsOf(ViewOf(indices, box))) ++counts[index];
    }
    const auto wrong = std::ranges::find_if(counts, [](std::size_t count) { return count != 1; });
    const std::optional<io::CoverageFault> fault = io::FindCoverageFault(dims, boxes);
    ASSERT_EQ(fault.has_value(), wrong != counts.end());
    if (!fault) continue;
    ++faults;
    EXPECT_EQ(ViewOf(indices, {fault->element, {1, 1, 1}}).item<int>(), wrong - counts.begin());
    EXPECT_EQ(fault->boxes.size(), *wrong);
  }
  EXPECT_GT(faults, 500);
  const TensorBox corner = {{0, 0, 0, 0, 0}, {1, 1, 1, 1, 1}};
  EXPECT_TRUE(Throws(kOutOfRange, {"more than 4"}, [&] {
    io::FindCoverageFault({2, 2, 2, 2, 2}, {&corner, 1});
  }));
}

class LoadStateTo : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(LoadStateTo);

TEST_P(LoadStateTo, AnyBoxOfAnyTilingInAnyLayout) {
  const TempFolder folder;
  const std::string path = folder.path() + "/state";
  std::mt19937 random(2);
  for (int run = 0; run < 12; ++run) {
    const Shape dims = {Between(random, 1, 40), Between(random, 1, 90), Between(random, 1, 300)};
    const Tensor whole = Counting(dims);
    std::vector<StatePart> parts;
    for (const TensorBox& box : RandomTiling(dims, random)) {
      parts.push_back({"w", ViewOf(whole, box), dims, AsVector(box.offsets)});
    }
    SaveState(path, parts).Wait();
    const CheckpointReader reader(path);
    for (int read = 0; read < 4; ++read) {
      const TensorBox box = RandomBoxIn(dims, random);
      const DType dtype = read % 2 == 0 ? DType::kInt32 : DType::kInt64;
      const Tensor into =
          read < 2
              ? Empty(box.dims, dtype, GetParam())
              : Empty({box.dims[2], box.dims[1], box.dims[0]}, dtype, GetParam()).Transpose(0, 2);
      reader.ReadInto({{"w", into, AsVector(box.offsets)}});
      ASSERT_TRUE(IntsOf(into) == IntsOf(ViewOf(whole, box))) << run << " " << read;
    }
    EXPECT_TRUE(IntsOf(reader.Map("w")) == IntsOf(whole));
    if (GetParam() == kPinned) continue;
    EXPECT_TRUE(
        IntsOf(WeightCache(reader, GetParam(), {.budget = 64 * kMiB, .map = true}).Get("w")) ==
        IntsOf(whole));
  }
}

void FlipByte(const std::string& path, std::size_t offset, char bits = 1) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  const auto byte = static_cast<char>(file.get());
  file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ bits));
}

TEST_P(LoadStateTo, AFlippedByteOfALargeFileIsCaughtOnEveryPath) {
  const TempFolder folder;
  const std::string path = folder.path() + "/state";
  const std::string shard = path + "/" + kFirstShard;
  SaveState(path, {{"w", Counting({9 * kKiB, kKiB})}}, {.keep_snapshot = false}).Wait();
  FlipByte(shard, 20 * kMiB + 12345);
  const CheckpointReader reader(path);
  const auto caught = [&](const std::function<void()>& read) {
    return Throws(kInvalidArgument, {shard, "damaged"}, read);
  };
  EvictFromPageCache(shard);
  EXPECT_TRUE(caught([&] { reader.ReadAll(GetParam()); }));
  EXPECT_TRUE(caught([&] { reader.ReadSlice("w", {7, 9, 1}, GetParam()); }));
  EXPECT_TRUE(caught([&] { reader.Map("w"); }));
  EXPECT_TRUE(
      caught([&] { WeightCache(reader, kCpu, {.budget = 64 * kMiB, .map = true}).Get("w"); }));
  EXPECT_TRUE(caught([&] { LoadSafetensors(path, GetParam()); }));
  EXPECT_EQ(IntsOf(reader.ReadSlice("w", {0, 1}, GetParam())), IntsOf(Counting({kKiB})));
}

class DamagedState : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_ON_SIMULATOR();
    Save(path_, 0);
  }
  static void Save(const std::string& path, std::int32_t first) {
    SaveState(path,
              {{"w", Counting({2}, first), {4}, {0}},
               {"w", Counting({2}, first + 2), {4}, {2}},
               {"b", Counting({3}, first)}},
              {.metadata = {{"step", "12"}}})
        .Wait();
  }
  testing::AssertionResult Refused(std::initializer_list<std::string_view> words) const {
    return Throws(kInvalidArgument, words, [&] { LoadCheckpoint(path_, kCpu); });
  }

  const TempFolder folder_;
  const fs::path path_ = folder_.path() + "/state";
  const std::string first_ = "shard-00001-model-00001-of-00002.safetensors";
  const std::string second_ = "shard-00001-model-00002-of-00002.safetensors";
};

TEST_F(DamagedState, EveryByteOfEveryFileIsChecked) {
  for (const std::string& name : {second_, std::string(kManifest)}) {
    for (std::size_t offset = 0; offset < fs::file_size(path_ / name); ++offset) {
      const auto bit = static_cast<char>(1 << offset % 8);
      FlipByte(path_ / name, offset, bit);
      ASSERT_TRUE(Refused({name, "damaged"})) << offset;
      FlipByte(path_ / name, offset, bit);
    }
  }
  EXPECT_EQ(Stored(path_, "w"), (Ints{0, 1, 2, 3}));
}

TEST_F(DamagedState, AMissingShortOrForeignFileIsNamed) {
  Save(folder_.path() + "/other", 10);
  fs::rename(folder_.path() + "/other/" + second_, path_ / second_);
  EXPECT_TRUE(Refused({second_, "damaged"}));
  fs::resize_file(path_ / second_, 100);
  EXPECT_TRUE(Refused({second_, "has 100 bytes"}));
  fs::remove(path_ / second_);
  EXPECT_TRUE(Refused({second_, "missing"}));

  const CheckpointReader partial(path_, {.allow_missing_shards = true});
  EXPECT_EQ(IntsOf(partial.Read("b", kCpu)), (Ints{0, 1, 2}));
  EXPECT_TRUE(Throws(kNotFound, {second_}, [&] { partial.Read("w", kCpu); }));

  // Without the manifest it would look like PyTorch's folder, with a shorter tensor.
  fs::remove(path_ / kManifest);
  EXPECT_TRUE(Refused({kManifest, "missing"}));
  Save(folder_.path() + "/again", 0);
  folder_.Write(StrCat("again/", kManifest), "");
  Save(folder_.path() + "/again", 5);  // A damaged state may be replaced.
}

TEST_F(DamagedState, WhatAnEditorAddsAroundTheManifestIsNoDamage) {
  folder_.Write(StrCat("state/", kManifest), "\xEF\xBB\xBF" + ReadFile(path_ / kManifest) + "\r\n");
  EXPECT_EQ(Stored(path_, "w"), (Ints{0, 1, 2, 3}));
}

TEST(Manifest, HasLimits) {
  const auto refused = [](ErrorCode code, std::string_view word, const std::string& json) {
    return Throws(code, {word}, [&] { io::ParseManifest(json); });
  };
  const auto with_files = [](std::size_t count, const std::string& fields) {
    std::string json = R"({"version":1,"files":{)";
    for (std::size_t i = 0; i < count; ++i) {
      json += StrCat(i == 0 ? "" : ",", R"("shard-)", i, R"(-model-1-of-1.safetensors":{)", fields,
                     "}");
    }
    return json + "}}";
  };
  EXPECT_TRUE(refused(kUnimplemented, "version 2", R"({"version":2,"files":7})"));
  EXPECT_TRUE(
      refused(kInvalidArgument, "no name of a shard", R"({"version":1,"files":{"../x":{}}})"));
  EXPECT_TRUE(refused(kOutOfRange, "100000", with_files(100'001, "")));
  EXPECT_TRUE(
      refused(kInvalidArgument, "do not fit", with_files(1, R"("bytes":9,"block_bytes":262144)")));
  EXPECT_TRUE(
      refused(kInvalidArgument, "do not fit", with_files(1, R"("block_bytes":1099511627776)")));
  EXPECT_TRUE(refused(kOutOfRange, "4000000000",
                      with_files(41, StrCat(R"("bytes":100000000,"header_bytes":100000000,)",
                                            R"("block_bytes":4194304,"checksums":")",
                                            std::string(24 * 16, '0'), R"(")"))));
  const TempFolder folder;
  fs::resize_file(folder.Write(kManifest, "{}"), 200'000'001);
  EXPECT_TRUE(
      Throws(kOutOfRange, {"200000000"}, [&] { const CheckpointReader reader(folder.path()); }));
}

class PyTorchShards : public testing::Test {
 protected:
  void Write(int rank, const Tensor& tensor, const std::string& offsets) const {
    SaveSafetensors(
        StrCat(folder_.path(), "/shard-0000", rank + 1, "-model-00001-of-00001.safetensors"),
        {{"w", tensor}},
        {.metadata = {{"format", "pt"},
                      {"DCP_VERSION", "1.0"},
                      {"DCP_SHARDING_INFO", R"({"w": {"saved_offsets": )" + offsets + "}}"}}});
  }
  testing::AssertionResult Refused(std::initializer_list<std::string_view> words) const {
    return Throws(kInvalidArgument, words, [&] { LoadCheckpoint(folder_.path(), kCpu); });
  }

  const TempFolder folder_;
};

TEST_F(PyTorchShards, AreMergedAndChecked) {
  Write(0, Counting({2, 2}), "[0, 0]");
  Write(2, Counting({1, 2}, 6), "[3, 0]");
  EXPECT_TRUE(Refused({"'w'", "[2, 0]", "none of the shards"}));
  Write(1, Counting({2, 2}, 2), "[1, 0]");
  EXPECT_TRUE(Refused({"'w'", kFirstShard, kSecondShard}));
  Write(1, Counting({1, 2}, 4).To(DType::kInt64), "[2, 0]");
  EXPECT_TRUE(Refused({kSecondShard, "int64"}));
  for (const char* offsets : {"[2]", "[-2, 0]", "[9223372036854775807, 0]", "2", "[[2], 0]"}) {
    Write(1, Counting({1, 2}, 4), offsets);
    EXPECT_TRUE(Refused({kSecondShard, "'w'"})) << offsets;
  }
  Write(1, Counting({1, 2}, 4), "[2, 0]");
  EXPECT_EQ(Stored(folder_.path(), "w"), IntsOf(Counting({4, 2})));
  EXPECT_EQ(CheckpointReader(folder_.path()).metadata(),
            (std::map<std::string, std::string>{{"format", "pt"}}));
}

}  // namespace
}  // namespace paddle_lite::test
