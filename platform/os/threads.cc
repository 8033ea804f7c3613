#include "platform/os/threads.h"

#include <csignal>
#include <initializer_list>

namespace paddle_lite {

int StartThread(pthread_t& thread, void* (*run)(void*), void* argument) noexcept {
  // A thread inherits its mask, so there is no moment at which a signal could reach it.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const int status = pthread_create(&thread, nullptr, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (status == 0) pthread_setname_np(thread, "paddle_lite");
  return status;
}

}  // namespace paddle_lite
