#include "tools/commands/replay/trace.h"

#include <sstream>

#include "tests/support/support.h"
#include "tools/commands/replay/recording.h"

namespace paddle_lite::test {
namespace {

tools::Trace Parse(const std::string& text, std::size_t most_lines = tools::kMostTraceLines) {
  std::istringstream input(text);
  return tools::ParseTrace(input, "t", most_lines);
}

TEST(Trace, ReadsFilesAsEditorsSaveThem) {
  const tools::Trace trace =
      Parse("\xEF\xBB\xBF# step\r\na 1 100\r\n\r\n a\t0x7f  50 # bias\r\nf 1\r\na 1 70");
  ASSERT_EQ(trace.events.size(), 4);
  EXPECT_EQ(trace.peak_live, 150);
  EXPECT_EQ(trace.slots, 2);
  EXPECT_EQ(trace.events[3].bytes, 70);
  EXPECT_EQ(trace.events[3].line, 6);
}

TEST(Trace, NamesTheLineAndTheCause) {
  const auto refused = [](const std::string& text, std::string_view words) {
    return Throws(ErrorCode::kInvalidArgument, {words}, [&] { Parse(text, 3); });
  };
  EXPECT_TRUE(refused("a 1 5\nf 2\n", "t:2: block '2' is freed"));
  EXPECT_TRUE(refused("a 1 5\na 1 5\n", "still live from line 1"));
  EXPECT_TRUE(refused("a 1 -5\n", "'-5' is not a whole number"));
  EXPECT_TRUE(refused("a,1,5\x1b\n", "not 'a,1,5\\x1b'"));
  EXPECT_TRUE(refused("a 1 18446744073709551615\na 2 1\n", "overflow"));
  EXPECT_TRUE(
      refused("\xFF\xFE"
              "a",
              "UTF-16"));
  EXPECT_TRUE(refused("a 1 5\n" + std::string(5000, 'x'), "t:2: the line is longer"));
  EXPECT_TRUE(refused("a 1 5\n\n\n\n", "at most 3 lines"));
  EXPECT_TRUE(refused("# old Mac\ra 1 5\r", "lone CR"));
  EXPECT_TRUE(refused("", "no events"));
  for (const char* line : {"a", "a 1", "a 1 5 6", "f", "f 1 5"}) {
    EXPECT_TRUE(refused(line, "t:1: expected")) << line;
  }
}

TEST(Trace, LimitsTheLiveBlocks) {
  std::string text = "a freed 0\nf freed\n";
  for (int id = 0; id <= 1'000'000; ++id) text.append("a ").append(std::to_string(id)) += " 0\n";
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"t:1000003: at most 1000000 blocks"},
                     [&] { Parse(text); }));
}

tools::Recording ParseRecording(const std::string& text) {
  std::istringstream input(text);
  tools::Lines lines(input, "t");
  EXPECT_TRUE(tools::IsRecording(lines));
  return tools::ParseRecording(lines);
}

constexpr const char* kStart = "paddle_lite recording 1\nlimit 0 cpu 4096 a flag\n";

TEST(Recording, KeepsTheWholeLinesOfOneCutAnywhere) {
  const std::string body =
      "reserve 1 cpu f00 4096\nscope a # b\nalloc 2 cpu f00 128 100\nfree 3 cpu f00\nend";
  for (std::size_t length = 0; length <= body.size(); ++length) {
    const std::string kept = body.substr(0, length);
    std::size_t events = 1;
    for (const char* line : {"4096\n", "100\n", "f00\n"})
      events += kept.find(line) != std::string::npos;
    for (const std::size_t zeros : {0, 9, 9000}) {
      const tools::Recording recording = ParseRecording(kStart + kept + std::string(zeros, '\0'));
      EXPECT_EQ(recording.places.at(0).events.size(), events) << kept;
      EXPECT_EQ(recording.complete, length == body.size() && zeros == 0);
    }
  }
  EXPECT_EQ(ParseRecording(kStart + body).labels.back(), "a # b");
}

TEST(Recording, MayLackTheAllocationOrTheFreeOfAnEarlyBlock) {
  const tools::Recording recording = ParseRecording(
      std::string(kStart) +
      "free 1 cpu 40\nreturn 1 cpu 40 64\nalloc 2 cpu 80 64 1\nalloc 3 cpu 80 128 70\n");
  tools::PoolFigures figures;
  for (const tools::Event& event : recording.places.at(0).events) figures.Apply(event);
  EXPECT_EQ(figures.allocated, 128);
  EXPECT_EQ(figures.reserved, 0);
}

TEST(Recording, NamesTheLineAndTheCause) {
  const auto refused = [](const std::string& text, std::string_view words) {
    return Throws(ErrorCode::kInvalidArgument, {words}, [&] { ParseRecording(text); });
  };
  const std::string start = kStart;
  EXPECT_TRUE(refused("paddle_lite recording 2 zstd\n", "t:1: the recording has format version 2"));
  EXPECT_TRUE(refused("paddle_lite recording\n", "t:1: expected `paddle_lite recording VERSION`"));
  EXPECT_TRUE(refused("paddle_lite recording 1\n", "no events"));
  EXPECT_TRUE(refused(start + "a 1 5\n", "t:3: 'a 1 5' is not an event"));
  EXPECT_TRUE(refused(start + "alloc 1 cpu 40 64\n", "`alloc TIME PLACE ADDRESS SIZE BYTES`"));
  EXPECT_TRUE(refused(start + "free 1 cpu 40 64\n", "`free TIME PLACE ADDRESS`"));
  EXPECT_TRUE(refused(start + "alloc 1 cpu 40 64 65\n", "smaller than its request"));
  EXPECT_TRUE(refused(start + "reserve 1 cpu ffffffffffffffff 2\n", "no memory has"));
  EXPECT_TRUE(refused(start + "release 5 cpu\nrelease 4 cpu\n", "t:4: time runs backwards"));
  EXPECT_TRUE(refused(start + "release 1 cuda:0\n", "must be its `limit`"));
  EXPECT_TRUE(refused(start + "limit 1 cuda:64 1 x\n", "expected cpu, pinned or cuda:N"));
  EXPECT_TRUE(refused(start + "end\n" + start, "t:4: text follows `end`"));
}

}  // namespace
}  // namespace paddle_lite::test
