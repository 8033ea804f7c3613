// Places, dtypes, text and logging.
#include <set>
#include <unordered_set>

#include "platform/base/dtype_facts.h"
#include "platform/base/log.h"
#include "platform/base/text.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

TEST(Place, IsAKeyOfEitherKindOfContainer) {
  const std::vector<Place> places = {kPinned, kGpu1, kCpu, kGpu0, kGpu1};
  const std::set<Place> ordered(places.begin(), places.end());
  EXPECT_EQ(std::vector(ordered.begin(), ordered.end()),
            std::vector({kCpu, kGpu0, kGpu1, kPinned}));
  std::unordered_set<std::size_t> hashes;
  for (const Place place : places) hashes.insert(std::hash<Place>()(place));
  EXPECT_EQ(hashes.size(), 4);
  EXPECT_TRUE(std::unordered_set<CUDAPlace>({CUDAPlace(1)}).contains(CUDAPlace(1)));
}

TEST(SmallFloats, TakeAssignmentFromNumbers) {
  const auto assigned = []<typename T>(T value, auto number) {
    static_assert(std::is_trivially_copyable_v<T>);
    value = number;
    return static_cast<float>(value);
  };
  EXPECT_EQ(assigned(Float16(), 2049.F), 2048);
  EXPECT_EQ(assigned(BFloat16(), 257), 256);
  EXPECT_EQ(assigned(Float8E4M3(), 1e9), 448);
  EXPECT_EQ(assigned(Float8E5M2FNUZ(), -3.F), -3);
  EXPECT_EQ(assigned(Float8E8M0(), 7.F), 8);
}

TEST(Place, ParsesEverySpelling) {
  EXPECT_EQ(ParsePlace("CPU"), kCpu);
  for (const char* text : {"pinned", "cuda_pinned", "GPU_Pinned", " pinned\r\n"}) {
    EXPECT_EQ(ParsePlace(text), kPinned);
  }
  EXPECT_EQ(ParsePlace("Gpu:12"), CUDAPlace(12));
  EXPECT_EQ(ToString(ParsePlace("gpu:3")), "cuda:3");
  EXPECT_FALSE(is_same_place(kGpu0, kGpu1));
  EXPECT_FALSE(is_same_place(kCpu, kPinned));
}

TEST(Place, RefusesTheRestAndShowsTheWay) {
  for (const char* text : {"", "cuda", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", "tpu"}) {
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"cuda:0"}, [&] { ParsePlace(text); })) << text;
  }
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"0 or more"}, [] { CUDAPlace{-1}; }));
}

TEST(Place, AnAbsentDeviceSaysWhy) {
  const std::string_view why = CUDADeviceCount() > 0 ? "last visible device" : "";
  for (const int device : {CUDADeviceCount(), 1000}) {
    const CUDAPlace place(device);
    const std::string name = ToString(place) + " is not available: ";
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {name, why}, [&] { memory::Alloc(place, 0); }));
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {name}, [&] { memory::GetStats(place); }));
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {name}, [&] { Stream{place}; }));
  }
}

TEST(DType, NamesRoundTripAndSizesMatchThem) {
  ASSERT_GT(kAllDTypes.size(), static_cast<std::size_t>(DType::kFloat64));
  for (const DType dtype : kAllDTypes) {
    const std::string name = ToString(dtype);
    EXPECT_EQ(ParseDType(name), dtype);
    const std::size_t digit = name.find_first_of("0123456789");
    const std::size_t bits = name == "bool" ? 8 : std::stoul(name.substr(digit));
    EXPECT_EQ(SizeOf(dtype) * 8, name.ends_with("_x2") ? 2 * bits : bits) << name;
    EXPECT_EQ(IsComplex(dtype), name.starts_with("complex"));
    EXPECT_EQ(IsFloating(dtype), name.find("float") != std::string::npos);
  }
  EXPECT_EQ(ParseDType("BF16"), DTypeOf<BFloat16>());
  EXPECT_EQ(DTypeOf<const unsigned long long>(), DType::kUInt64);
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"'f33'", "float32"}, [] { ParseDType("f33"); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"''"}, [] { ParseDType(""); }));
}

TEST(Text, FormatsBytes) {
  EXPECT_EQ(FormatBytes(0), "0 B");
  EXPECT_EQ(FormatBytes(96 * kMiB), "96 MiB");
  EXPECT_EQ(FormatBytes(3789 * kMiB), "3.7 GiB");
  EXPECT_EQ(FormatBytes(SIZE_MAX), "16.0 EiB");
}

TEST(Text, ListsTheFirstItemsAndCountsTheRest) {
  const std::vector<std::string> names = {"a", "b", "c"};
  EXPECT_EQ(ListFirst(3, names, Quote), "'a', 'b', 'c'");
  EXPECT_EQ(ListFirst(2, names, Quote), "'a', 'b' and 1 more");
  EXPECT_EQ(ListFirst(2, std::vector<std::string>(), Quote), "");
}

TEST(Text, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(Escape("层/é\x1b[2J\n"), "层/é\\x1b[2J\\x0a");
  EXPECT_EQ(Escape("\xc2\x9b \xff \xe5\xb1"), "\\xc2\\x9b \\xff \\xe5\\xb1");
  EXPECT_LT(Quote(std::string(kMiB, 'x')).size(), kKiB);
}

TEST(Logging, PoolEventsReachTheCallback) {
  std::string seen;
  SetLogCallback([&](LogLevel level, std::string_view message) {
    EXPECT_EQ(level, LogLevel::kDebug);
    seen += message;
    throw std::runtime_error("dropped");
  });
  memory::Alloc(kCpu, 4 * kMiB);
  memory::Release(kCpu);
  SetLogCallback(nullptr);
  EXPECT_NE(seen.find("cpu: reserved 4 MiB"), std::string::npos) << seen;
  EXPECT_NE(seen.find("cpu: released 4 MiB"), std::string::npos) << seen;
}

TEST(Logging, ByDefaultOnlyWarningsAreShown) {
  InFreshProcess(
      [] {
        Log(LogLevel::kDebug, "quiet");
        Log(LogLevel::kWarning, "loud");
      },
      "^paddle_lite: loud\n$");
}

}  // namespace
}  // namespace paddle_lite::test
