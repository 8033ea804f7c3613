#include "framework/distributed/local/local_ranks.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "framework/distributed/group/refusal.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// What each rank tells the others first.
struct ProcessInfo {
  cpu_set_t cores = {};
  std::int64_t pid = 0;
  std::array<std::uint64_t, 2> nonce = {};
};

// This process's share of its cores, each of which it divides with the others that may run there.
int OwnCores(const cpu_set_t& mine, const std::map<int, cpu_set_t>& masks_by_process) {
  double share = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &mine)) continue;
    int users = 0;
    for (const auto& [process, mask] : masks_by_process) users += CPU_ISSET(core, &mask) ? 1 : 0;
    share += 1.0 / std::max(users, 1);
  }
  constexpr double kRoundingError = 1e-6;
  return static_cast<int>(share + kRoundingError);
}

}  // namespace

LocalRanks::LocalRanks(const std::string& key, int rank, std::vector<int> names,
                       std::chrono::milliseconds timeout, FunctionRef<void()> watch)
    : rank_(rank),
      names_(std::move(names)),
      timeout_(timeout),
      sockets_(key, rank, names_, timeout, watch) {
  const std::size_t health_bytes = GroupHealth::SharedBytes(size());
  const std::size_t bytes = health_bytes + SubgroupWaits::SharedBytes(size());
  const Descriptor file = rank == 0 ? MakeMemoryFile(bytes) : Descriptor();
  ProcessInfo mine = {.pid = getpid(), .nonce = {RandomWord(), RandomWord()}};
  sched_getaffinity(0, sizeof(mine.cores), &mine.cores);
  const std::vector<SocketMessage> all = sockets_.Exchange(BytesOf(mine), file.get(), [] {});
  const auto first = all[0].As<ProcessInfo>();
  id_ = StrCat(first.nonce[0], ".", first.nonce[1]);

  // A launcher may bind each rank to a core of its own, so count the cores of all.
  cpu_set_t cores = {};
  std::vector<pid_t> pids;
  std::map<int, cpu_set_t> masks_by_process;
  for (const SocketMessage& message : all) {
    const auto process = message.As<ProcessInfo>();
    CPU_OR(&cores, &cores, &process.cores);
    pids.push_back(static_cast<pid_t>(process.pid));
    masks_by_process[pids.back()] = process.cores;
  }
  oversubscribed_ = std::max(size(), ThisMachine().local_ranks) > CPU_COUNT(&cores);
  memory::ShareMachine(static_cast<int>(masks_by_process.size()),
                       OwnCores(masks_by_process[getpid()], masks_by_process));

  shared_.emplace(all[0].file.get(), bytes);
  health_.emplace(shared_->data(), rank_, names_, std::move(pids));
  subgroup_waits_.emplace(shared_->data() + health_bytes, rank_, names_, *health_);
}

std::vector<SocketMessage> LocalRanks::Exchange(std::string_view bytes, int file) {
  health_->CheckOpen();
  // A rank may rightly end as soon as it has its answers, so look twice.
  int gone = -1;
  const auto watch = [&] {
    health_->CheckOpen();
    if (gone >= 0) health_->FailBecauseGone(gone, "to set up shared memory");
    for (int rank = 0; rank < size(); ++rank) {
      if (health_->CallsNoMore(rank)) gone = rank;
    }
  };
  return health_->CloseIfThrows([&] { return sockets_.Exchange(bytes, file, watch); });
}

void LocalRanks::FailTogether(FunctionRef<void()> step) {
  const auto gather = [&](const Refusal& mine) {
    std::vector<Refusal> all;
    for (const SocketMessage& message : Exchange(BytesOf(mine)))
      all.push_back(message.As<Refusal>());
    return all;
  };
  distributed::FailTogether(step, gather,
                            [&](int rank) { return StrCat("Rank ", name(rank), " failed: "); });
}

}  // namespace paddle_lite::distributed
