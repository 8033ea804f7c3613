// pl_info, pl_bandwidth and pl_replay, run as a user would.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>

#include "platform/base/text.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

CommandResult Shell(const std::string& command) {
  return RunCommand(StrCat("PATH='", BesideThisProgram("."), "':$PATH; ", command));
}

nlohmann::json Report(const std::string& command) {
  const CommandResult outcome = Shell(command + " --json");
  EXPECT_EQ(outcome.status, 0) << command;
  return nlohmann::json::parse(outcome.output);
}

testing::AssertionResult Ends(int status, std::string_view words, const std::string& command) {
  const CommandResult outcome = Shell(command + " 2>&1");
  return testing::AssertionResult(outcome.status == status &&
                                  outcome.output.find(words) != std::string::npos)
         << "status " << outcome.status << ": " << outcome.output;
}

TEST(Commands, HelpAndBadArguments) {
  for (const std::string name : {"pl_info", "pl_bandwidth", "pl_replay"}) {
    EXPECT_TRUE(Ends(0, "\n  " + name + " --", name + " --help"));
    EXPECT_TRUE(Ends(1, "'stray'", name + " stray"));
    EXPECT_TRUE(Ends(1, "no_such", name + " --no_such=1"));
  }
  EXPECT_TRUE(Ends(1, "0 to 1", "pl_info --fraction_of_cpu_memory_to_use=half"));
  EXPECT_TRUE(Ends(1, "FLAGS_init_allocated_mem", "FLAGS_init_allocated_mem=2 pl_info"));
  EXPECT_TRUE(Ends(1, "--trace needs a value", "pl_replay --place=cpu --trace --json"));
  EXPECT_TRUE(Ends(1, "--from needs a value", "pl_bandwidth --from="));
  EXPECT_TRUE(Ends(0, "not a count of ranks", "LOCAL_WORLD_SIZE=abc pl_info"));
  EXPECT_TRUE(Ends(1, "--place is required", "echo a 1 1 | pl_replay --trace=/dev/stdin"));
  EXPECT_TRUE(Ends(1, "is compressed", "echo a 1 1 | gzip | pl_replay --trace=/dev/stdin"));
  EXPECT_TRUE(Ends(1, "'/absent': No such file", "pl_replay --trace=/absent --place=cpu"));
  EXPECT_TRUE(Ends(1, "Is a directory", "pl_replay --trace=/ --place=cpu"));
}

TEST(Commands, InfoSaysWhereALimitCameFrom) {
  const nlohmann::json report = Report("FLAGS_cuda_pinned_memory_limit_mb=48 pl_info");
  EXPECT_EQ(report["places"].size(), 2 + CUDADeviceCount());
  EXPECT_EQ(report["places"][1]["limit"], 48 * kMiB);
  EXPECT_EQ(report["places"][1]["limit_origin"], "FLAGS_cuda_pinned_memory_limit_mb=48");
  EXPECT_EQ(report["pinned_backend"], CUDADeviceCount() > 0 ? "cuda" : "mlock");
  EXPECT_TRUE(Ends(0, "7 MiB      --cuda_pinned", "pl_info --cuda_pinned_memory_limit_mb=7"));
}

TEST(Commands, InfoSaysHowMuchCanBeLocked) {
  const std::string flags = " --cuda_pinned_memory_limit_mb=64 --pinned_memory_backend=";
  const std::string limited =
      StrCat("ulimit -S -l 4096; ", geteuid() == 0 ? "setpriv --bounding-set=-ipc_lock " : "");
  const auto locks = [&](const std::string& start, std::size_t bytes) {
    return Shell(StrCat(start, "pl_replay --trace=/dev/stdin --place=pinned", flags,
                        "mlock 2>&1 <<END\na 1 ", bytes, "\nEND\n"))
               .status == 0;
  };
  EXPECT_EQ(Report(limited + "pl_info" + flags + "mlock")["pinned_lockable"], 4 * kMiB);
  EXPECT_TRUE(locks(limited, 4 * kMiB));
  EXPECT_FALSE(locks(limited, 5 * kMiB));
  EXPECT_TRUE(Ends(0, "only 4 MiB of the 64 MiB limit: `ulimit -l` is 4 MiB",
                   limited + "pl_info" + flags + "mlock"));

  // Root is usually exempt.
  const std::string maybe_exempt = "ulimit -S -l 4096; ";
  EXPECT_EQ(Report(maybe_exempt + "pl_info" + flags + "mlock")["pinned_lockable"],
            (locks(maybe_exempt, 64 * kMiB) ? 64 : 4) * kMiB);
  EXPECT_TRUE(Ends(0, "none of the 64 MiB", "pl_info" + flags + "pageable"));
  EXPECT_TRUE(Ends(0, CUDADeviceCount() > 0 ? "all of the 64 MiB" : "none of the 64 MiB",
                   limited + "pl_info" + flags + "cuda"));
}

TEST(Commands, BandwidthCoversEveryPair) {
  const std::size_t places = 2 + CUDADeviceCount();
  const nlohmann::json copies = Report("pl_bandwidth --max_mb=1")["copies"];
  EXPECT_EQ(copies.size(), places * places * 4);
  for (const nlohmann::json& copy : copies) EXPECT_GT(copy["bytes_per_second"], 0);
  EXPECT_TRUE(Ends(1, "--max_mb", "pl_bandwidth --to=pinned --cuda_pinned_memory_limit_mb=1"));
}

// Decoding: each step replaces every layer's cache by a slightly longer one.
std::string DecodingTrace() {
  std::string text = "a weights 67108864\n";
  for (int step = 0; step < 40; ++step) {
    for (int layer = 0; layer < 12; ++layer) {
      text +=
          StrCat("a tmp 49152\na ", step, ".", layer, " ", 3 * kMiB + step * 49152, "\nf tmp\n");
      if (step > 0) text += StrCat("f ", step - 1, ".", layer, "\n");
    }
  }
  return text;
}

class Replay : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(Replay);

TEST_P(Replay, AGrowingCacheFitsATightLimit) {
  const TempFolder folder;
  const std::string command = StrCat("pl_replay --place=", GetParam(),
                                     " --trace=", folder.Write("decode.trace", DecodingTrace()));
  const std::size_t peak = 64 * kMiB + 49152 + 13 * (3 * kMiB + 39 * 49152) - 49152;
  const nlohmann::json report = Report(StrCat(command, " --limit_mb=", 1.2 * peak / kMiB));
  EXPECT_EQ(report["peak_live"], peak);
  EXPECT_GE(report["peak_allocated"], peak - 2 * kMiB);
  EXPECT_LE(report["peak_reserved"], 1.2 * peak);
  EXPECT_LE(report["system_allocations"], 100);
  EXPECT_TRUE(Ends(1, "decode.trace:3: Out of memory", command + " --limit_mb=66"));
}

TEST_P(Replay, TheModelAgreesWithThePool) {
  const TempFolder folder;
  const std::string plain = StrCat("pl_replay --place=", GetParam(),
                                   " --trace=", folder.Write("decode.trace", DecodingTrace()));
  const std::string path = folder.path() + "/job.trace";
  const std::string recorded = "pl_replay --trace=" + path;
  const nlohmann::json real = Report(StrCat(plain, " --limit_mb=160 --memory_trace_file=", path));
  const nlohmann::json read = Report(recorded)["places"][0];
  const nlohmann::json modelled = Report(recorded + " --limit_mb=160")["places"][0];
  for (const char* key :
       {"place", "peak_live", "peak_allocated", "peak_reserved", "limit", "system_allocations"}) {
    EXPECT_EQ(read[key], real[key]) << key;
  }
  EXPECT_EQ(read["events"], real["events"].get<int>() + 13);  // What stays live is freed at exit.
  EXPECT_EQ(modelled["peak_live"], real["peak_live"]);
  EXPECT_NEAR(modelled["peak_reserved"], real["peak_reserved"], 4 * kMiB);
  const std::size_t smallest = read["smallest_limit"].get<std::size_t>() / kMiB;
  for (const std::string& command : {plain, recorded}) {
    if (kSanitized && command == plain) continue;  // The real pool then leaves gaps.
    EXPECT_TRUE(Ends(0, "Peak", StrCat(command, " --limit_mb=", smallest)));
    // On a device, the model also allows for streams that lag more than this one.
    const std::size_t less = command == plain && is_gpu_place(GetParam()) ? smallest / 10 : 1;
    EXPECT_TRUE(Ends(1, StrCat("smallest limit that fits is ", smallest, " MiB"),
                     StrCat(command, " --limit_mb=", smallest - less)));
  }
}

// Training on batches that grow unevenly. Near the need, limits that fit and that fail alternate.
std::string RaggedTrace() {
  std::string text;
  int next = 0;
  const auto allocate = [&](std::size_t bytes) {
    text += StrCat("a ", next, " ", bytes, "\n");
    return next++;
  };
  const auto free = [&](int id) { text += StrCat("f ", id, "\n"); };
  const auto parameters = [&](std::size_t element) {
    for (int layer = 0; layer < 8; ++layer) {
      for (const std::size_t width : {1536, 512, 2048, 2048}) {
        allocate(width * 512 * element);
        allocate(width * element);
      }
    }
  };
  parameters(2);
  std::mt19937 random(1);
  for (int step = 0; step < 7; ++step) {
    const std::size_t tokens = 500 + 130 * step + random() % 500;
    std::vector<std::pair<int, std::size_t>> saved;
    for (int layer = 0; layer < 8; ++layer) {
      for (const std::size_t row : {1024, 3072, 1024, 4096}) {
        saved.emplace_back(allocate(tokens * row), tokens * row);
        free(allocate(2 * tokens * row));
      }
    }
    free(allocate(tokens * 32000));
    if (step == 0) parameters(2);
    for (; !saved.empty(); saved.pop_back()) {
      const int gradient = allocate(saved.back().second);
      free(saved.back().first);
      free(gradient);
    }
    if (step == 0) parameters(8);
  }
  return text;
}

TEST(Commands, TheSmallestLimitOfADeviceHoldsWithAndWithoutAMargin) {
  SKIP_WITHOUT_SIMULATOR();
  const TempFolder folder;
  const std::string path = folder.path() + "/job.trace";
  const std::string real =
      "pl_replay --place=cuda:0 --trace=" + folder.Write("ragged.trace", RaggedTrace());
  Report(StrCat(real, " --memory_trace_file=", path));
  const nlohmann::json report = Report("pl_replay --trace=" + path)["places"][0];
  const std::size_t smallest = report["smallest_limit"].get<std::size_t>() / kMiB;
  EXPECT_LT(smallest * kMiB, 1.25 * report["peak_live"].get<double>());
  for (const std::size_t margin : {0, 10, 20}) {
    EXPECT_TRUE(Ends(0, "Peak", StrCat(real, " --limit_mb=", smallest + margin)));
  }
}

TEST(Commands, APlainTraceIsModelledOnADeviceThatIsNotThere) {
  const TempFolder folder;
  const std::string command = "CUDA_VISIBLE_DEVICES= pl_replay --place=cuda:0 --trace=" +
                              folder.Write("two.trace", "a 1 3145728\na 2 100\n");
  // Large and small blocks have pages of their own, until the limit makes them share.
  const nlohmann::json report = Report(command);
  EXPECT_EQ(report["modelled"], true);
  EXPECT_EQ(report["smallest_limit"], 4 * kMiB);
  EXPECT_EQ(Report(command + " --limit_mb=64")["peak_reserved"], 6 * kMiB);
  EXPECT_TRUE(Ends(0, "Smallest limit that fits  4 MiB", command));
  EXPECT_TRUE(Ends(1, "two.trace:2: Out of memory on cuda:0", command + " --limit_mb=3"));
  EXPECT_TRUE(Ends(0, "Smallest limit that fits  4 MiB", command + " --place=cpu"));
}

TEST(Commands, ReplaySaysWhenTheModelCannotExplainAFailure) {
  const TempFolder folder;
  const auto replay = [&](std::size_t limit) {
    const std::string text =
        StrCat("paddle_lite recording 1\nlimit 0 cuda:0 ", limit, " x\nfail 1 cuda:0 4194304 No\n");
    return Shell("pl_replay --trace=" + folder.Write("job.trace", text)).output;
  };
  EXPECT_NE(replay(4 * kMiB).find("do not rely on"), std::string::npos);
  EXPECT_TRUE(replay(3 * kMiB).ends_with("  No\n"));
}

TEST(Commands, ReplayPointsToTheFilesOfRanks) {
  const TempFolder folder;
  folder.Write("job.rank0.trace", "");
  EXPECT_TRUE(Ends(1, "/job.rank0.trace'", "pl_replay --trace=" + folder.path() + "/job.trace"));
}

TEST(Commands, ReplayMakesSpareRequestsOnlyIfTheyFit) {
  const TempFolder folder;
  const std::string path = folder.Write(
      "job.trace",
      "paddle_lite recording 1\nlimit 0 pinned 99999999 x\nalloc 1 pinned 0 3145728 3145728\n"
      "spare 2 pinned 400000 8388608 8388608\nfree 3 pinned 400000\n");
  EXPECT_EQ(Report("pl_replay --trace=" + path)["places"][0]["smallest_limit"], 3 * kMiB);
  EXPECT_EQ(Report("pl_replay --cuda_pinned_memory_limit_mb=11 --trace=" +
                   path)["places"][0]["peak_live"],
            11 * kMiB);
  EXPECT_TRUE(Ends(0, "has no end: the job was killed", "pl_replay --trace=" + path));
  EXPECT_TRUE(
      Ends(1, "would replace the trace", StrCat("pl_replay --trace=", path, " --html=", path)));
}

// The file stands for those that users have saved. Never change it.
TEST(Commands, ReplayReadsVersion1WithoutAGpu) {
  const std::string path = PADDLE_LITE_RECORDINGS "/version1.trace";
  if (!std::filesystem::exists(PADDLE_LITE_RECORDINGS)) GTEST_SKIP() << "the sources are not here";
  const std::string command = "CUDA_VISIBLE_DEVICES= pl_replay --trace=" + path;
  const nlohmann::json report = Report(command);
  EXPECT_EQ(report["complete"], true);
  ASSERT_EQ(report["places"].size(), 3);
  // As the job's own GetStats gave them.
  const nlohmann::json& device = report["places"][1];
  EXPECT_EQ(device["place"], "cuda:0");
  EXPECT_EQ(device["peak_allocated"], 192'466'944);
  EXPECT_EQ(device["peak_reserved"], 266'338'304);
  EXPECT_EQ(device["system_allocations"], 16);
  EXPECT_EQ(device["limit"], 256 * kMiB);
  EXPECT_EQ(device["last_failure"]["line"], 140);
  EXPECT_EQ(device["last_failure"]["bytes"], 24 * kMiB + 1000);
  // It was recorded on chunks. On pages it would not have failed.
  EXPECT_LT(device["smallest_limit"], 200 * kMiB);
  EXPECT_GT(Report(command + " --gpu_memory_backend=malloc")["places"][1]["smallest_limit"],
            256 * kMiB);
  EXPECT_TRUE(
      Ends(0, "Replayed on a model of the cuda:0 pool", command + " --place=gpu:0 --limit_mb=999"));
  EXPECT_TRUE(Ends(1, "--limit_mb needs --place", command + " --limit_mb=999"));
  EXPECT_TRUE(Ends(1, "nothing on cuda:1, only on", command + " --place=cuda:1"));
}

}  // namespace
}  // namespace paddle_lite::test
