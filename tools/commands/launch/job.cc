#include "tools/commands/launch/job.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "platform/internal.h"
#include "tools/commands/launch/relay.h"
#include "tools/commands/launch/spawn.h"

namespace paddle_lite::tools {
namespace {

using std::chrono::milliseconds;

// For the other ranks to notice a failure and say what they were doing.
constexpr milliseconds kTimeToReport(2000);
// For the output of processes that the ranks leave behind.
constexpr milliseconds kTimeToFlush(1000);

// Blocks the signals that the launcher handles, so that Next returns them.
class Signals {
 public:
  Signals() {
    struct sigaction action = {};
    action.sa_flags = SA_NOCLDSTOP;
    sigaction(SIGCHLD, &action, nullptr);
    sigemptyset(&handled_);
    for (const int signal :
         {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT}) {
      sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&handled_, signal);  // nohup ignores SIGHUP.
    }
    sigset_t blocked = handled_;
    sigaddset(&blocked, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }

  const sigset_t& before() const { return before_; }
  void Unblock() const { pthread_sigmask(SIG_UNBLOCK, &handled_, nullptr); }

  // Its si_signo is 0 if none came, which can happen only if it waits `briefly`.
  siginfo_t Next(bool briefly) const {
    const timespec timeout = {0, std::chrono::nanoseconds(WaitTimer::kPollInterval).count()};
    siginfo_t info = {};
    if (sigtimedwait(&handled_, &info, briefly ? &timeout : nullptr) < 0) info.si_signo = 0;
    return info;
  }

 private:
  sigset_t handled_;
  sigset_t before_;
};

struct Deadline {
  milliseconds after;
  WaitTimer timer = {};
};

class Supervisor {
 public:
  Supervisor(const GuardedGroup& group, milliseconds grace, JobEnd& end)
      : group_(group), grace_(grace), end_(end) {
    for (std::size_t rank = 0; rank < end.ranks.size(); ++rank) running_.push_back(rank);
  }

  void Run(const Signals& signals) {
    while (!running_.empty()) {
      const siginfo_t info = signals.Next(/*briefly=*/deadline_.has_value());
      if (info.si_signo == SIGCHLD) {
        Reap(info.si_pid);
      } else if (info.si_signo != 0) {
        PassOn(info.si_signo);
      } else if (deadline_ && deadline_->timer.Reached(deadline_->after)) {
        Stop(stopping_ ? SIGKILL : SIGTERM);
      }
    }
  }

 private:
  // Signals that are pending together merge into the earliest, so `first` ended before the rest.
  void Reap(pid_t first) {
    std::vector<int> ranks = running_;
    std::stable_partition(ranks.begin(), ranks.end(),
                          [&](int rank) { return end_.ranks[rank].pid == first; });
    for (const int rank : ranks) {
      RankEnd& ended = end_.ranks[rank];
      if (waitpid(ended.pid, &ended.status, WNOHANG) <= 0) continue;
      std::erase(running_, rank);
      if (ended.status == 0) continue;
      end_.failed.push_back(rank);
      if (!deadline_) deadline_ = Deadline{std::min(kTimeToReport, grace_)};
    }
  }

  void PassOn(int signal) {
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT) {
      if (end_.signal == 0) end_.signal = signal;
      return Stop(signal);
    }
    Send(signal);
    if (signal == SIGTSTP) raise(SIGSTOP);
  }

  void Stop(int signal) {
    for (const int rank : running_) end_.ranks[rank].stopped = true;
    Send(signal);
    if (!stopping_) deadline_ = Deadline{grace_};
    if (signal == SIGKILL) deadline_.reset();
    stopping_ = true;
  }

  void Send(int signal) const {
    kill(-group_.id(), signal);
    for (const int rank : running_) {
      const pid_t pid = end_.ranks[rank].pid;
      const pid_t group = getpgid(pid);  // setsid and timeout make their own.
      if (group != group_.id()) kill(group == pid ? -pid : pid, signal);
    }
  }

  const GuardedGroup& group_;
  const milliseconds grace_;
  JobEnd& end_;
  std::vector<int> running_;
  bool stopping_ = false;
  std::optional<Deadline> deadline_;
};

}  // namespace

JobEnd RunJob(const Job& job) {
  const Signals signals;
  const GuardedGroup group;
  JobEnd end;
  std::vector<Relay::Source> sources;
  for (std::size_t rank = 0; rank < job.variables.size(); ++rank) {
    // The ranks are not the terminal's foreground group, so reading it would stop them.
    const bool keep_stdin = rank == 0 && isatty(STDIN_FILENO) == 0;
    Child child = Spawn(job.command, job.variables[rank], group, signals.before(), keep_stdin);
    end.ranks.push_back({child.pid});
    const std::string label = StrCat("[rank ", rank, "] ");
    sources.push_back({std::move(child.out), job.stdout_target, label});
    sources.push_back({std::move(child.err), STDERR_FILENO, label});
  }
  Relay relay(std::move(sources));
  Supervisor(group, job.grace, end).Run(signals);
  signals.Unblock();  // The reader of the output may never take the rest.
  end.output_error = relay.Finish(kTimeToFlush);
  return end;
}

}  // namespace paddle_lite::tools
