// What --memory_trace_file writes, read here without pl_replay's parser, and the NVTX ranges.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <thread>

#include "platform/base/text.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

constexpr const char* kFlag = "memory_trace_file";

// The state that a file's lines lead to on one place. Each must make sense after those before it.
struct ReplayedState {
  struct Entry {
    std::size_t size = 0;
    std::size_t bytes = 0;
    std::string label;
  };

  ReplayedState(const std::string& path, Place place) {
    std::ifstream file(path);
    std::string line;
    std::getline(file, line);
    EXPECT_EQ(line, "paddle_lite recording 1") << path;
    std::string label;
    while (std::getline(file, line)) {
      std::istringstream words(line);
      std::string verb, time, name;
      words >> verb >> time >> name;
      ended = line == "end";
      if (verb == "scope") label = line.substr(std::min<std::size_t>(6, line.size()));
      if (verb != "scope" && name == ToString(place)) Apply(verb, words, label);
    }
  }

  void Apply(const std::string& verb, std::istream& words, const std::string& label) {
    ++counts[verb];
    if (verb == "limit") words >> limit;
    if (verb == "fail") std::getline(words >> std::ws, failure);
    std::uintptr_t address = 0;
    Entry entry = {.label = label};
    words >> std::hex >> address >> std::dec >> entry.size >> entry.bytes;
    if (verb == "reserve" || verb == "extend") reserved += entry.size;
    if (verb == "return") reserved -= entry.size;
    if (verb == "alloc") {
      EXPECT_TRUE(live.emplace(address, entry).second) << "an address has two owners";
      allocated += entry.size;
    } else if (verb == "free") {
      ASSERT_TRUE(live.contains(address));
      allocated -= live.extract(address).mapped().size;
    }
  }

  const Entry& Of(const memory::Allocation& block) const { return live.at(Address(block.ptr())); }

  std::map<std::uintptr_t, Entry> live;
  std::map<std::string, int> counts;
  std::size_t allocated = 0;
  std::size_t reserved = 0;
  std::size_t limit = 0;
  std::string failure;
  bool ended = false;
};

class Recorder : public testing::Test {
 protected:
  std::string Named(const std::string& name) const { return folder_.path() + "/" + name; }

  const TempFolder folder_;
  const std::string path_ = Named("job.trace");
};

class RecorderOn : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(RecorderOn);

void Churn(Place place, std::vector<memory::Allocation>& blocks, unsigned seed) {
  std::mt19937 random(seed);
  for (int step = 0; step < 400; ++step) {
    const std::size_t most = std::size_t{1} << (6 + random() % 16);
    blocks.push_back(memory::Alloc(place, 1 + random() % most));
    if (blocks.size() > 20) blocks.erase(blocks.begin() + random() % 20);
    if (step % 150 == 149) memory::Release(place);
  }
}

TEST_P(RecorderOn, BalancesWithThePoolThoughItStartsLateAndThreadsRace) {
  const Place place = GetParam();
  const TempFolder folder;
  const std::string path = folder.path() + "/job.trace";
  std::vector<memory::Allocation> mine;
  std::vector<memory::Allocation> theirs;
  Churn(place, mine, 1);
  SetFlag("use_system_allocator", "true");
  std::vector<memory::Allocation> direct;
  direct.reserve(3);
  for (int i = 0; i < 3; ++i) direct.push_back(memory::Alloc(place, 5000));
  direct.erase(direct.begin() + 1);
  SetFlag("use_system_allocator", "false");

  SetFlag(kFlag, path);
  std::thread other([&] { Churn(place, theirs, 2); });
  Churn(place, mine, 3);
  other.join();
  direct.pop_back();
  memory::SetLimit(place, 200 * kMiB);
  const ReplayedState state(path, place);
  const memory::Stats stats = memory::GetStats(place);
  EXPECT_EQ(state.allocated, stats.allocated);
  EXPECT_EQ(state.reserved, stats.reserved);
  EXPECT_EQ(state.limit, 200 * kMiB);
  EXPECT_EQ(state.counts.at("alloc"), 800 + 20 + 2);
  EXPECT_EQ(state.counts.at("release"), 4);
  EXPECT_EQ(state.Of(direct[0]).label, "(before the recording)");
  for (const memory::Allocation& block : theirs) EXPECT_EQ(state.Of(block).bytes, block.size());

  SetFlag(kFlag, "");
  mine.clear();
  EXPECT_TRUE(ReplayedState(path, place).ended);
  EXPECT_EQ(ReplayedState(path, place).allocated, state.allocated);
}

TEST_F(Recorder, LabelsNestStayOnTheirThreadAndCannotForgeLines) {
  SetFlag(kFlag, path_);
  const auto label_now = [&] {
    const memory::Allocation block = memory::Alloc(kCpu, 1);
    return ReplayedState(path_, kCpu).Of(block).label;
  };
  {
    const memory::Scope outer("forward");
    {
      const memory::Scope inner(std::string("layer 1\nend\r\x1b\xff"));
      EXPECT_EQ(label_now(), "forward/layer 1\\x0aend\\x0d\\x1b\\xff");
      std::thread([&] { EXPECT_EQ(label_now(), ""); }).join();
    }
    EXPECT_EQ(label_now(), "forward");
    const memory::Scope cut(std::string(247, 'x') + "é" + std::string(9000, 'y'));
    EXPECT_EQ(label_now(), "forward/" + std::string(247, 'x'));
  }
  EXPECT_EQ(label_now(), "");
}

TEST_F(Recorder, AScopeMayBeginBeforeTheFirstPool) {
  InFreshProcess([] {
    const TempFolder folder;
    const std::string path = folder.path() + "/Job.trace";
    setenv("FLAGS_memory_trace_file", path.c_str(), 1);
    const memory::Scope scope("weights");
    const memory::Allocation block = memory::Alloc(kCpu, 1);
    EXPECT_EQ(ReplayedState(path, kCpu).Of(block).label, "weights");
  });
}

TEST_F(Recorder, AKilledChildLeavesAFileOfItsOwnWithItsLastFailure) {
  SetFlag(kFlag, path_);
  memory::SetLimit(kCpu, 8 * kMiB);
  const memory::Allocation inherited = memory::Alloc(kCpu, kMiB);
  const std::string before = ReadFile(path_);
  const pid_t child = fork();
  if (child == 0) {
    const memory::Allocation block = memory::Alloc(kCpu, 2 * kMiB);
    Throws(ErrorCode::kResourceExhausted, {}, [] { memory::Alloc(kCpu, 6 * kMiB); });
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  EXPECT_EQ(ReadFile(path_), before);
  const ReplayedState state(Named(StrCat("job.pid", child, ".trace")), kCpu);
  EXPECT_EQ(state.allocated, 3 * kMiB);
  EXPECT_TRUE(state.failure.starts_with("6291456 Out of memory on cpu")) << state.failure;
  EXPECT_FALSE(state.ended);
}

TEST_F(Recorder, RanksRestartsAndOtherProcessesKeepApart) {
  InFreshProcess([] {
    const TempFolder folder;
    const std::string path = folder.Write("job.trace", "");
    const auto records_in = [&](const std::string& name) {
      SetFlag(kFlag, path);
      memory::Alloc(kCpu, 1);
      SetFlag(kFlag, "");
      return ReplayedState(folder.path() + "/" + name, kCpu).counts["alloc"] == 1;
    };
    const int other = open(path.c_str(), O_RDONLY);
    flock(other, LOCK_EX);
    EXPECT_TRUE(records_in(StrCat("job.pid", getpid(), ".trace")));
    close(other);
    setenv("RANK", "3", 1);
    setenv("WORLD_SIZE", "1", 1);
    EXPECT_TRUE(records_in("job.trace"));
    setenv("WORLD_SIZE", "4", 1);
    EXPECT_TRUE(records_in("job.rank3.trace"));
    setenv("TORCHELASTIC_RESTART_COUNT", "2", 1);
    EXPECT_TRUE(records_in("job.rank3.restart2.trace"));
  });
}

TEST_F(Recorder, ReplacesOnlyARecordingAndOnlyOnceItHasAnEvent) {
  const std::string old = "paddle_lite recording 1\n" + std::string(9000, '#');
  folder_.Write("job.trace", old);
  const std::string model = folder_.Write("model", "weights");
  memory::GetStats(kCpu);
  SetFlag(kFlag, path_);
  const auto refused = [](ErrorCode code, const std::string& path, std::string_view words) {
    return Throws(code, {path, words}, [&] { SetFlag(kFlag, path); });
  };
  EXPECT_TRUE(refused(ErrorCode::kAlreadyExists, model, "is not a recording"));
  EXPECT_TRUE(refused(ErrorCode::kNotFound, Named("absent/x"), "No such file"));
  EXPECT_TRUE(refused(ErrorCode::kExternal, folder_.path(), "Is a directory"));
  EXPECT_TRUE(refused(ErrorCode::kInvalidArgument, "--json", "the path of a file"));
  EXPECT_EQ(GetFlag(kFlag), path_);
  EXPECT_EQ(ReadFile(model), "weights");
  EXPECT_EQ(ReadFile(path_), old);
  memory::Alloc(kCpu, 1);
  EXPECT_EQ(ReadFile(path_).find('#'), std::string::npos);
}

TEST_F(Recorder, AFullDiskStopsTheRecordingButNotTheJob) {
  InFreshProcess([] {
    const TempFolder folder;
    const std::string path = folder.path() + "/job.trace";
    std::string warnings;
    SetLogCallback([&](LogLevel level, std::string_view text) {
      if (level == LogLevel::kWarning) warnings.append(text) += '\n';
    });
    const auto work = [] {
      for (int i = 0; i < 200; ++i) memory::Alloc(kCpu, 100);
    };
    SetFlag(kFlag, path);
    work();
    for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd")) {
      if (!std::filesystem::is_regular_file(link) || !std::filesystem::equivalent(link, path))
        continue;
      dup2(open("/dev/full", O_WRONLY), std::stoi(link.path().filename()));
    }
    work();
    EXPECT_EQ(warnings,
              StrCat("Cannot record allocations to '", path,
                     "': No space left on device. The recording stops here; the job goes on.\n"));
    EXPECT_EQ(ReplayedState(path, kCpu).counts["free"], 200);

    const rlimit limit = {4096, RLIM_INFINITY};
    SetFlag(kFlag, path + "2");
    memory::Alloc(kCpu, 100);
    setrlimit(RLIMIT_FSIZE, &limit);
    work();
    EXPECT_NE(warnings.find("`ulimit -f` allows 4096 bytes"), std::string::npos);
    SetLogCallback(nullptr);
  });
}

TEST_F(Recorder, ItsMemoryDoesNotGrowWithEventsOrLabels) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's own memory grows";
  SetFlag(kFlag, path_);
  memory::Alloc(kCpu, 1);
  const std::size_t before = ProcessBytes("VmRSS");
  for (int i = 0; i < 30'000; ++i) {
    const memory::Scope scope(StrCat(i, std::string(200, 'x')));
    memory::Alloc(kCpu, 1);
  }
  EXPECT_GT(std::filesystem::file_size(path_), 7 * kMiB);
  EXPECT_LT(ProcessBytes("VmRSS"), before + kMiB);
}

#ifdef PADDLE_LITE_PROFILER
TEST(Nvtx, MarksCopiesAndCollectives) {
  InFreshProcess([] {
    const TempFolder folder;
    const std::string path = folder.path() + "/ranges";

    setenv("NVTX_INJECTION64_PATH", BesideThisProgram(PADDLE_LITE_PROFILER).c_str(), 1);
    setenv("RECORD_NVTX_TO", path.c_str(), 1);
    const auto ranges = [&](const std::function<void()>& call) {
      folder.Write("ranges", "");
      call();
      return ReadFile(path);
    };
    const Tensor large = Zeros({kMiB}, DType::kFloat32, kCpu);
    const Tensor small = large.Slice(0, 4);
    const ProcessGroup group = ProcessGroup::FromEnvironment();
    EXPECT_EQ(ranges([&] { small.Clone(); }), "");
    EXPECT_EQ(ranges([&] { large.To(kPinned); }), "paddle_lite:Copy cpu to pinned{}");
    EXPECT_EQ(ranges([&] { small.To(DType::kFloat64); }), "paddle_lite:Strided or casting copy{}");
    EXPECT_EQ(ranges([&] { group.AllReduce(small); }), "paddle_lite:AllReduce{}");
    EXPECT_EQ(ranges([&] { EXPECT_THROW(group.Broadcast(small, 7), Error); }),
              "paddle_lite:Broadcast{}");
    if (!Exists(kGpu0)) return;
    EXPECT_EQ(ranges([&] { small.ToAsync(kGpu0, ContextStream(kGpu0)); }),
              "paddle_lite:CopyAsync cpu to cuda:0{}");
  });
}
#endif

}  // namespace
}  // namespace paddle_lite::test
