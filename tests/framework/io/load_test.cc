// Bringing tensors to each place.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "framework/io/file/input_file.h"
#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

// Longer than a whole stage, with odd sizes and offsets.
const Model& LargeModel() {
  static const Model model = {Random("odd", "U8", {3}), Random("large", "F32", {4099, 1153}),
                              Random("small", "F64", {5}), Random("medium", "I16", {700'001})};
  return model;
}

Model TinyTensors(int count) {
  Model model;
  for (int i = 0; i < count; ++i) model.push_back(Random(std::to_string(i), "F16", {i % 37}));
  return model;
}

class Load : public OnEachPlace {
 protected:
  std::string Write(const Model& model) const { return folder_.Write("m", Encode(model)); }
  testing::AssertionResult Loads(const Model& model) const {
    return Holds(LoadSafetensors(Write(model), place_), model, place_);
  }

  const TempFolder folder_;
  const Place place_ = GetParam();
};
INSTANTIATE_ON_EACH_PLACE(Load);

TEST_P(Load, EveryDTypeAndShape) {
  EXPECT_TRUE(Loads(EveryDType()));
  EXPECT_TRUE(Loads({}));
  EXPECT_TRUE(Loads({Random("nothing", "F32", {3, 0})}));
  EXPECT_TRUE(Loads({Random("scalar", "I64", {}), Random("none", "U8", {0}),
                     Random("重み/\"ü\\", "F32", {1, 2, 1, 2, 1, 2, 1, 2, 1})}));
}

TEST_P(Load, LargeTensorsOnAnyNumberOfThreads) {
  const std::string path = Write(LargeModel());
  for (const char* threads : {"1", "2", "11"}) {
    SetFlag("paddle_num_threads", threads);
    SetFlag("init_allocated_mem", "true");  // Or a block could hold the last round's bytes.
    EXPECT_TRUE(Holds(LoadSafetensors(path, place_), LargeModel(), place_)) << threads;
  }
}

TEST_P(Load, ThousandsOfTinyTensors) { EXPECT_TRUE(Loads(TinyTensors(2500))); }

TEST_P(Load, ShardsWithBytesToSkip) {
  Model model = TinyTensors(40);
  const std::string index = WriteShards(folder_, model, 20);
  folder_.Write("part-1.safetensors",
                Encode({model[1], Random(model[0].name, "U8", {9}), model[21]}));
  EXPECT_TRUE(Holds(LoadSafetensors(index, place_), model, place_));
}

TEST_P(Load, EachTensorOwnsItsStorage) {
  Tensors tensors = LoadSafetensors(Write(LargeModel()), place_);
  fs::remove(folder_.path() + "/m");
  std::erase_if(tensors, [](const auto& item) { return item.first != "small"; });
  EXPECT_LE(memory::Used(place_), kKiB);
  EXPECT_TRUE(Holds(tensors, {LargeModel()[2]}, place_));
}

TEST_P(Load, ThreadsShareAReader) {
  const SafetensorsReader reader(Write(LargeModel()));
  std::vector<std::jthread> threads;
  for (const Stored& stored : LargeModel()) {
    threads.emplace_back([&] {
      EXPECT_TRUE(Holds({{stored.name, reader.Read(stored.name, place_)}}, {stored}, place_));
    });
  }
}

TEST_P(Load, ModelOverTheLimitIsRefusedBeforeAllocating) {
  const std::string path = Write({Random("a", "U8", {kMiB}), Random("b", "U8", {2 * kMiB})});
  memory::SetLimit(place_, 2 * kMiB);
  EXPECT_TRUE(Throws(kResourceExhausted, {path, "3 MiB of tensors", "of 2 MiB", "The limit is"},
                     [&] { LoadSafetensors(path, place_); }));
  EXPECT_EQ(memory::GetStats(place_).peak_reserved, 0);
  EXPECT_EQ(SafetensorsReader(path).Read("a", place_).numel(), kMiB);
}

TEST_P(Load, OutOfMemoryCallbackMayMakeRoom) {
  memory::SetLimit(place_, kMiB);
  memory::SetOutOfMemoryCallback(place_, [](const memory::OutOfMemory& event) {
    const Place place = event.place;
    const std::size_t bytes = event.bytes;
    memory::SetLimit(place, memory::GetStats(place).limit + bytes);
    return true;
  });
  EXPECT_TRUE(Loads(LargeModel()));
}

TEST_P(Load, FileChangedSinceValidationIsAnError) {
  const Model model = {Random("w", "F32", {100})};
  const std::string path = Write(model);
  const auto expect_noticed = [&](const std::function<void()>& change) {
    const SafetensorsReader reader(Write(model));
    const fs::file_time_type time = fs::last_write_time(path);
    change();
    if (fs::last_write_time(path) != fs::file_time_type()) fs::last_write_time(path, time);
    EXPECT_TRUE(Throws(kPreconditionNotMet, {path, "changed"}, [&] { reader.Read("w", place_); }));
  };
  expect_noticed([&] { fs::resize_file(path, 99); });
  expect_noticed([&] { fs::rename(folder_.Write("new", Encode(model)), path); });
  expect_noticed([&] { fs::last_write_time(path, fs::file_time_type()); });
}

TEST_P(Load, FileChangedWhileBeingReadIsAnError) {
  SetFlag("paddle_num_threads", "1");
  for (const bool cut : {true, false}) {
    const std::string path = Write(LargeModel());
    const auto change = [&](std::size_t, std::size_t) {
      if (cut) {
        fs::resize_file(path, 5 * kMiB);
      } else {
        fs::last_write_time(path, fs::file_time_type());
      }
    };
    EXPECT_TRUE(Throws(kPreconditionNotMet, {"changed"},
                       [&] { LoadSafetensors(path, place_, {.progress = change}); }));
  }
}

TEST(LoadError, HasAnErrnoOnlyWhereASystemCallFailed) {
  const auto errno_of = [](const std::string& path) {
    try {
      SafetensorsReader reader(path);
    } catch (const Error& error) {
      return error.error_number();
    }
    return -1;
  };
  const TempFolder folder;
  const std::string loop = folder.path() + "/loop.safetensors";
  std::filesystem::create_symlink(loop, loop);
  EXPECT_EQ(errno_of(loop), ELOOP);
  EXPECT_EQ(errno_of(folder.path() + "/absent.safetensors"), ENOENT);
  EXPECT_EQ(errno_of(folder.Write("No such file or directory", "not a checkpoint")), 0);
}

// The write sets the modification time as it starts, which is before the header is read.
TEST(LoadDuringOneLargeWrite, GivesOneVersion) {
  const TempFolder folder;
  struct statfs system = {};
  ASSERT_EQ(statfs(folder.path().c_str(), &system), 0);
  if (system.f_type != EXT4_SUPER_MAGIC && system.f_type != TMPFS_MAGIC &&
      system.f_type != OVERLAYFS_SUPER_MAGIC) {
    GTEST_SKIP() << "this file system may not show a write in progress";
  }
  constexpr std::int64_t kBytes = 128 * kMiB;
  const auto filled = [](char byte) {
    return Encode({{"w", "U8", {kBytes}, std::string(kBytes, byte)}});
  };
  const std::string path = folder.Write("m", filled('o'));
  const std::string next = filled('n');
  const Descriptor file(open(path.c_str(), O_RDWR));
  const std::jthread writer(
      [&] { EXPECT_EQ(pwrite(file.get(), next.data(), next.size(), 0), std::ssize(next)); });
  for (char first = 'o'; first == 'o';) {
    ASSERT_EQ(pread(file.get(), &first, 1, std::ssize(next) - kBytes), 1);
  }
  const Tensor last = SafetensorsReader(path).ReadSlice("w", {kBytes - 1, kBytes}, kCpu);
  EXPECT_EQ(last.item<std::uint8_t>(), 'n');
}

TEST_P(Load, ProgressRisesToTheTotalOnTheCallingThread) {
  std::size_t bytes = 0;
  for (const Stored& stored : LargeModel()) bytes += stored.bytes.size();
  std::vector<std::size_t> seen = {0};
  const auto note = [&, caller = std::this_thread::get_id()](std::size_t done, std::size_t total) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_EQ(total, bytes);
    EXPECT_GT(done, seen.back());
    seen.push_back(done);
  };
  LoadSafetensors(Write(LargeModel()), place_, {.progress = note});
  EXPECT_EQ(seen.back(), bytes);
}

class LoadOntoGpu : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT(kGpu0); }

  const TempFolder folder_;
};

TEST_F(LoadOntoGpu, StagesWithinAnyPinnedLimit) {
  const std::string path = folder_.Write("m", Encode(LargeModel()));
  SetFlag("paddle_num_threads", "4");
  SetFlag("init_allocated_mem", "true");
  for (const std::size_t limit : {8 * kMiB, kMiB, 128 * kKiB, std::size_t{0}}) {
    memory::SetLimit(kPinned, limit);
    memory::ResetPeaks(kPinned);
    const Tensors tensors = LoadSafetensors(path, kGpu0);
    EXPECT_EQ(memory::GetStats(kPinned).peak_reserved > 0, limit > 0) << limit;
    EXPECT_EQ(memory::GetStats(kCpu).peak_reserved, 0);
    EXPECT_TRUE(Holds(tensors, LargeModel(), kGpu0)) << limit;
  }
}

TEST_F(LoadOntoGpu, WorksWithAStageThatCudaDidNotPin) {
  SetFlag("pinned_memory_backend", "pageable");
  const std::string path = folder_.Write("m", Encode(LargeModel()));
  EXPECT_TRUE(Holds(LoadSafetensors(path, kGpu0), LargeModel(), kGpu0));
}

TEST_F(LoadOntoGpu, AbsentDeviceIsAnErrorEvenWithNoTensors) {
  const std::string path = folder_.Write("m", Encode({}));
  EXPECT_TRUE(Throws(kUnavailable, {"cuda:63"}, [&] { LoadSafetensors(path, CUDAPlace(63)); }));
}

TEST_F(LoadOntoGpu, TinyTensorsShareTheirWaits) {
  SKIP_WITHOUT_SIMULATOR();
  const std::string path = folder_.Write("m", Encode(TinyTensors(2500)));
  const auto waits = [] {
    return cuda_sim::CallCount("cudaEventRecord") + cuda_sim::CallCount("cudaEventSynchronize") +
           cuda_sim::CallCount("cudaStreamSynchronize");
  };
  const std::int64_t before = waits();
  const Tensors tensors = LoadSafetensors(path, kGpu0);
  EXPECT_LT(waits() - before, 20);
}

TEST_F(LoadOntoGpu, ReadsOnWhileAnUploadIsPending) {
  SKIP_WITHOUT_SIMULATOR();
  SetFlag("paddle_num_threads", "1");
  const std::string path = folder_.Write("m", Encode(LargeModel()));
  const Stalled stalled(ContextStream(kGpu0));
  int reads_before_a_wait = 0;
  const std::int64_t waits = cuda_sim::CallCount("cudaEventSynchronize");
  const auto count = [&](std::size_t, std::size_t) {
    reads_before_a_wait += cuda_sim::CallCount("cudaEventSynchronize") == waits ? 1 : 0;
  };
  EXPECT_TRUE(stalled.Blocks([&] { LoadSafetensors(path, kGpu0, {.progress = count}); }));
  EXPECT_EQ(reads_before_a_wait, 2);
}

TEST_F(LoadOntoGpu, WaitsForItsCopiesWhetherItReturnsOrIsCancelled) {
  SKIP_WITHOUT_SIMULATOR();
  SetFlag("paddle_num_threads", "1");
  const std::string small = folder_.Write("small", Encode(EveryDType()));
  const std::string large = folder_.Write("large", Encode(LargeModel()));
  EXPECT_TRUE(Stalled(ContextStream(kGpu0)).Blocks([&] { LoadSafetensors(small, kGpu0); }));
  const LoadOptions cancel = {.progress = [](std::size_t, std::size_t) { throw 7; }};
  EXPECT_TRUE(Stalled(ContextStream(kGpu0)).Blocks([&] {
    EXPECT_THROW(LoadSafetensors(large, kGpu0, cancel), int);
  }));
}

// The simulator poisons the device if memory is freed under a copy.
TEST_F(LoadOntoGpu, AnyFailedCallLeavesNoCopyIntoFreedMemory) {
  SKIP_WITHOUT_SIMULATOR();
  constexpr int kUnknownError = 999;
  const Model model = {Random("a", "U8", {9}), Random("b", "U8", {300'000}),
                       Random("c", "U8", {9})};
  const SafetensorsReader reader(folder_.Write("m", Encode(model)));
  SetFlag("use_system_allocator", "true");
  memory::SetLimit(kPinned, 128 * kKiB);
  for (const char* call : {"cudaMemcpyAsync", "cudaEventRecord", "cudaEventSynchronize"}) {
    for (int nth = 1; nth <= 3; ++nth) {
      cuda_sim::FailNth(call, nth, kUnknownError);
      EXPECT_TRUE(Throws(kExternal, {call}, [&] { reader.ReadAll(kGpu0); })) << nth;
      memory::Release(kPinned);
      memory::Release(kGpu0);
      EXPECT_TRUE(Holds(reader.ReadAll(kGpu0), model, kGpu0)) << call << nth;
    }
  }
}

}  // namespace
}  // namespace paddle_lite::test
