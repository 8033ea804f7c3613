#include "tools/commands/launch/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "platform/internal.h"

namespace paddle_lite::tools {
namespace {

pid_t Fork() {
  const pid_t pid = fork();
  if (pid < 0) FailWithErrno(errno, "Cannot start a process");
  return pid;
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> WithInherited(const std::vector<std::string>& variables) {
  std::vector<std::string> all = variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const auto replaces = [&](std::string_view given) {
      return inherited.starts_with(given.substr(0, given.find('=') + 1));
    };
    if (std::none_of(variables.begin(), variables.end(), replaces)) all.emplace_back(inherited);
  }
  return all;
}

}  // namespace

Pipe::Pipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) FailWithErrno(errno, "Cannot make a pipe for a rank");
  read = Descriptor(ends[0]);
  write = Descriptor(ends[1]);
}

GuardedGroup::GuardedGroup() {
  Pipe lifeline;
  leader_ = Fork();
  if (leader_ == 0) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    prctl(PR_SET_NAME, "pl_guard");  // So that killing the launcher by name spares it.
    close(lifeline.write.get());
    char byte = 0;
    while (read(lifeline.read.get(), &byte, 1) < 0 && errno == EINTR) {
    }
    kill(-getpid(), SIGKILL);
    _exit(0);
  }
  lifeline_ = std::move(lifeline.write);
  if (setpgid(leader_, leader_) != 0) FailWithErrno(errno, "Cannot make a process group");
}

GuardedGroup::~GuardedGroup() {
  kill(-leader_, SIGKILL);
  waitpid(leader_, nullptr, 0);
}

Child Spawn(const std::vector<std::string>& command, const std::vector<std::string>& variables,
            const GuardedGroup& group, const sigset_t& mask, bool keep_stdin) {
  const std::vector<std::string> environment = WithInherited(variables);
  const std::vector<char*> argv = Pointers(command);
  const std::vector<char*> envp = Pointers(environment);
  Pipe out;
  Pipe err;
  Pipe failure;
  const pid_t parent = getpid();
  const pid_t pid = Fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // For a rank that leaves the group.
    if (setpgid(0, group.id()) == 0 && getppid() == parent &&
        (keep_stdin || dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0) &&
        dup2(out.write.get(), STDOUT_FILENO) >= 0 && dup2(err.write.get(), STDERR_FILENO) >= 0) {
      sigprocmask(SIG_SETMASK, &mask, nullptr);
      execvpe(argv[0], argv.data(), envp.data());
    }
    const int error = errno;
    [[maybe_unused]] const ssize_t written = write(failure.write.get(), &error, sizeof(error));
    _exit(127);
  }
  failure.write = Descriptor();
  if (int error = 0; read(failure.read.get(), &error, sizeof(error)) > 0) {
    waitpid(pid, nullptr, 0);
    if (error == ENOENT && command[0].find('/') == std::string::npos) {
      Fail(ErrorCode::kNotFound, "Cannot run ", Quote(command[0]),
           ": it is not on PATH. For a program in this folder, put ./ before its name.");
    }
    FailWithErrno(error, StrCat("Cannot run ", Quote(command[0])));
  }
  return {pid, std::move(out.read), std::move(err.read)};
}

}  // namespace paddle_lite::tools
