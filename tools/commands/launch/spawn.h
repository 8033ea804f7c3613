// Starting processes that cannot outlive this one.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite::tools {

// Neither end passes through an exec.
struct Pipe {
  Pipe();

  Descriptor read;
  Descriptor write;
};

// A Unix process group that is killed when this object goes or this process dies, however it dies.
// Its leader does only that, and so also keeps the group's id from being reused.
class GuardedGroup {
 public:
  GuardedGroup();
  ~GuardedGroup();
  GuardedGroup(const GuardedGroup&) = delete;
  GuardedGroup& operator=(const GuardedGroup&) = delete;

  pid_t id() const { return leader_; }

 private:
  Descriptor lifeline_;
  pid_t leader_ = -1;
};

struct Child {
  pid_t pid;
  Descriptor out;  // Where its stdout arrives.
  Descriptor err;
};

// Runs `command` in `group`, with `variables` (NAME=value) on top of this process's and with the
// signals of `mask` blocked. Without `keep_stdin` it reads /dev/null. Throws if it cannot be run.
Child Spawn(const std::vector<std::string>& command, const std::vector<std::string>& variables,
            const GuardedGroup& group, const sigset_t& mask, bool keep_stdin);

}  // namespace paddle_lite::tools
