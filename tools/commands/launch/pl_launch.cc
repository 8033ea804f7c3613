// Starts the ranks of a job on this machine.
#include <gflags/gflags.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <nlohmann/json.hpp>

#include "platform/flags.h"
#include "platform/internal.h"
#include "tools/commands/command.h"
#include "tools/commands/launch/job.h"
#include "tools/commands/launch/spawn.h"

DEFINE_string(nproc, "", "How many ranks to start");
DEFINE_string(grace, "5", "Seconds between asking the ranks to end and killing them (default 5)");

namespace paddle_lite::tools {
namespace {

constexpr Help kHelp = {"pl_launch --nproc=N [--grace=SECONDS] -- COMMAND",
                        "Starts N ranks of COMMAND on this machine, as torchrun would.",
                        "pl_launch --nproc=2 -- ./train --steps=100", __FILE__};
constexpr int kMostRanks = 1024;

// The library needs no port, but a rank that also uses torch.distributed listens on this one.
int FreePort() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0) {
    return 29500;  // torchrun's default.
  }
  return ntohs(address.sin_port);
}

std::vector<std::vector<std::string>> Variables(int ranks) {
  std::vector<std::string> common = {StrCat("WORLD_SIZE=", ranks),
                                     StrCat("LOCAL_WORLD_SIZE=", ranks),
                                     "MASTER_ADDR=127.0.0.1",
                                     StrCat("MASTER_PORT=", FreePort()),
                                     StrCat("TORCHELASTIC_RUN_ID=", getpid(), "-", RandomWord()),
                                     "TORCHELASTIC_RESTART_COUNT=0"};
  // Python would hold its output back from a pipe, and lose it when killed.
  if (std::getenv("PYTHONUNBUFFERED") == nullptr) common.emplace_back("PYTHONUNBUFFERED=1");
  for (const FlagInfo& flag : ListFlags()) {
    const auto given = gflags::GetCommandLineFlagInfoOrDie(flag.name.c_str());
    if (!given.is_default) common.push_back(StrCat("FLAGS_", flag.name, "=", given.current_value));
  }
  std::vector variables(ranks, common);
  for (int rank = 0; rank < ranks; ++rank) {
    variables[rank].push_back(StrCat("RANK=", rank));
    variables[rank].push_back(StrCat("LOCAL_RANK=", rank));
  }
  return variables;
}

std::string SignalName(int signal) {
  return StrCat("signal ", signal, " (", strsignal(signal), ")");
}

std::string HowItEnded(const RankEnd& rank) {
  return WIFEXITED(rank.status) ? StrCat("exit code ", WEXITSTATUS(rank.status))
                                : SignalName(WTERMSIG(rank.status));
}

std::string ExplainFailure(const JobEnd& end) {
  const RankEnd& first = end.ranks[end.failed[0]];
  std::string text = first.stopped ? StrCat("Passed on ", SignalName(end.signal), ".") : "";
  for (const int rank : end.failed) {
    const RankEnd& ended = end.ranks[rank];
    const char* verb = ended.stopped      ? " was stopped, and ended with "
                       : &ended == &first ? " failed first, with "
                                          : " then failed with ";
    text += StrCat(text.empty() ? "" : "\n  ", "Rank ", rank, verb, HowItEnded(ended), ".");
  }
  return text;
}

void Report(const JobEnd& end) {
  using Json = nlohmann::ordered_json;
  Json ranks = Json::array();
  for (const RankEnd& rank : end.ranks) {
    ranks.push_back(
        {{"rank", ranks.size()},
         {"pid", rank.pid},
         {"exit_code", WIFEXITED(rank.status) ? Json(WEXITSTATUS(rank.status)) : Json()},
         {"signal", WIFSIGNALED(rank.status) ? Json(WTERMSIG(rank.status)) : Json()},
         {"stopped", rank.stopped}});
  }
  PrintJson(
      {{"first_failed", end.failed.empty() ? Json() : Json(end.failed[0])}, {"ranks", ranks}});
}

void Launch(const std::vector<std::string>& command) {
  const int ranks = ParseNumber<int>(Required("nproc", FLAGS_nproc)).value_or(0);
  if (ranks < 1 || ranks > kMostRanks) {
    Fail(ErrorCode::kInvalidArgument, "--nproc must be a whole number from 1 to ", kMostRanks,
         ", not ", Quote(FLAGS_nproc), ".");
  }
  const double grace = ParseNumber<double>(FLAGS_grace).value_or(-1);
  if (!(grace >= 0 && grace <= 86400)) {
    Fail(ErrorCode::kInvalidArgument, "--grace must be from 0 to 86400 seconds, not ",
         Quote(FLAGS_grace), ".");
  }
  if (command.empty()) {
    Fail(ErrorCode::kInvalidArgument, "There is no command after --. Usage: ", kHelp.usage);
  }
  const JobEnd end = RunJob({command, Variables(ranks), WantsJson() ? STDERR_FILENO : STDOUT_FILENO,
                             std::chrono::milliseconds(static_cast<int>(grace * 1000))});
  if (WantsJson()) Report(end);
  if (end.output_error != 0) FailWithErrno(end.output_error, "Cannot write the ranks' output");
  if (!end.failed.empty()) Fail(ErrorCode::kExternal, ExplainFailure(end));
}

}  // namespace
}  // namespace paddle_lite::tools

int main(int argc, char** argv) {
  using namespace paddle_lite::tools;
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  const std::vector<std::string> command(dashes == end ? end : dashes + 1, end);
  return RunCommand(static_cast<int>(dashes - argv), argv, kHelp, [&] { Launch(command); });
}
