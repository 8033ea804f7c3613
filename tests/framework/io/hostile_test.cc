// Files of the other formats that are past a limit, or are not what they seem.
#include "tests/framework/io/files.h"
#include "tests/framework/io/other_files.h"

namespace paddle_lite::test {
namespace {

using enum ErrorCode;

std::string Times(std::size_t count, std::string_view part) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += part;
  return text;
}

class Hostile : public testing::Test {
 protected:
  void SetUp() override { SKIP_ON_SIMULATOR(); }

  testing::AssertionResult Refuses(ErrorCode code, std::initializer_list<std::string_view> words,
                                   std::string_view content) const {
    return Throws(code, words, [&] { LoadCheckpoint(folder_.Write("file", content), kCpu); });
  }

  const TempFolder folder_;
};

TEST_F(Hostile, PicklesThatNestOrLoop) {
  EXPECT_TRUE(Refuses(kOutOfRange, {"100 deep"}, WholePickle(")" + Times(200'000, "\x85"))));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"contains itself", "'0'"}, WholePickle("]2a")));
  // Each of 60 tuples holds the one before it twice.
  EXPECT_TRUE(Refuses(kOutOfRange, {"10000000 paths"}, WholePickle(")" + Times(60, "2\x86"))));
  // An unknown object may be as deep, as shared and as circular as it likes.
  const std::string tangle = "]2a" + Times(100'000, "2\x86");
  const std::string object = StrCat("}", PickledText("x"), "cm\nC\n)\x81", tangle, "bs");
  EXPECT_TRUE(LoadCheckpoint(folder_.Write("file", WholePickle(object)), kCpu).empty());
}

TEST_F(Hostile, PicklesPastTheLimits) {
  if (kSanitized) GTEST_SKIP() << "too slow with shadow memory";
  EXPECT_TRUE(Refuses(kOutOfRange, {"5000000 values"}, WholePickle(std::string(5'000'000, ']'))));
  EXPECT_TRUE(Refuses(kOutOfRange, {"20000000 opcodes"}, WholePickle(Times(10'000'000, "N0"))));
  EXPECT_TRUE(
      Refuses(kOutOfRange, {"200000000 bytes"},
              WholePickle("(" + PickledText(std::string(kMiB, 'x')) + Times(200, "2") + "l")));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"memo"}, WholePickle("Nr\xff\xff\xff\xff")));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"truncated"}, WholePickle("\x8e" + Times(8, "\xff"))));
}

TEST_F(Hostile, ACommandIsData) {
  const std::string ran = folder_.path() + "/ran";
  EXPECT_TRUE(Refuses(kInvalidArgument, {"'os.system'", "no tensor"},
                      WholePickle(StrCat("cos\nsystem\n", PickledText("touch " + ran), "\x85R"))));
  EXPECT_EQ(CountEntries(folder_.path()), 1);
}

TEST_F(Hostile, ViewsThatLeaveTheirStorage) {
  const auto file = [](std::int64_t first, std::int64_t size, std::int64_t stride) {
    return OldTorchFile(PickledView(first, {size}, {stride}), {1, 2, 3});
  };
  EXPECT_TRUE(Refuses(kInvalidArgument, {"past its storage"}, file(1, 3, 1)));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"past its storage"}, file(INT64_MAX, 1, 1)));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"malformed"}, file(2, 2, -1)));
  EXPECT_TRUE(Refuses(kOutOfRange, {"2048 times"}, file(0, std::int64_t{1} << 40, 0)));
}

TEST_F(Hostile, NpyHeaders) {
  EXPECT_TRUE(Refuses(kInvalidArgument, {"truncated"}, Npy("<f4", {2}, "1234567")));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"1 trailing"}, Npy("<f4", {}, "12345")));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"cannot exist"}, Npy("<f4", {1LL << 40, 1LL << 40}, "")));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"malformed"}, Npy("<f4", {-1}, "")));
  EXPECT_TRUE(Refuses(kOutOfRange, {"200000000"}, Npy("<U0", {1LL << 40}, "")));
  EXPECT_TRUE(Refuses(kOutOfRange, {"65535"}, "\x93NUMPY" + LittleEndian(2, 2) + Times(4, "\xff")));
}

TEST_F(Hostile, GgufHeaders) {
  const auto start = [](std::uint64_t tensors, std::uint64_t entries) {
    return StrCat("GGUF", LittleEndian(3, 4), LittleEndian(tensors, 8), LittleEndian(entries, 8),
                  LittleEndian(1, 8), "w");
  };
  const std::string array = LittleEndian(9, 4);
  const auto tensor = [&](std::uint64_t size, int type, std::uint64_t offset) {
    return StrCat(start(1, 0), LittleEndian(1, 4), LittleEndian(size, 8), LittleEndian(type, 4),
                  LittleEndian(offset, 8), std::string(99, '\0'));
  };
  EXPECT_TRUE(Refuses(kOutOfRange, {"1000000"}, start(1ULL << 40, 0)));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"truncated"},
                      start(0, 1) + array + LittleEndian(0, 4) + LittleEndian(1ULL << 60, 8)));
  EXPECT_TRUE(Refuses(kOutOfRange, {"64 deep"},
                      start(0, 1) + array + Times(1000, array + LittleEndian(1, 8))));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"'w'", "Q4_0", "blocks of 32"}, tensor(33, 2, 0)));
  EXPECT_TRUE(Refuses(kUnimplemented, {"'w'", "type 99"}, tensor(1, 99, 0)));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"truncated"}, tensor(1, 0, UINT64_MAX - 3)));
}

TEST_F(Hostile, OtherFormatsAreNamed) {
  EXPECT_TRUE(Refuses(kInvalidArgument, {"HDF5", "h5py"}, "\x89HDF\r\n\x1a\n..."));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"pdiparams", "paddle.jit.load"},
                      std::string(16, '\0') + LittleEndian(6, 4) + "\x08\x05"));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"tar"}, std::string(257, 'x') + "ustar"));
  EXPECT_TRUE(Refuses(kInvalidArgument, {"at most 100000000", "nor one of PyTorch"},
                      "plain words, and more"));
}

}  // namespace
}  // namespace paddle_lite::test
