#include "tests/framework/training/file_calls.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <mutex>

namespace paddle_lite::test {
namespace {

struct CallLog {
  std::mutex mutex;
  FileFaults faults;
  std::string failed;
  std::string made;
};

// Never destroyed, since a save may end as the process does.
CallLog& TheLog() {
  static auto* const log = new CallLog;
  return *log;
}

FileFaults CurrentFaults() {
  const std::lock_guard lock(TheLog().mutex);
  return TheLog().faults;
}

bool IsDue(const char* call) {
  CallLog& log = TheLog();
  const std::lock_guard lock(log.mutex);
  log.made += std::string(call) + " ";
  const bool is_nth = log.faults.nth > 0 && --log.faults.nth == 0;
  if (!is_nth && !(log.faults.lasting && log.failed == call)) return false;
  if (log.faults.error == 0) raise(SIGKILL);
  log.failed = call;
  errno = log.faults.error;
  return true;
}

int Failing(int error) {
  errno = error;
  return -1;
}

// A sync or a close that fails has not stored what was written.
bool IsDueAndLosesData(const char* call, int file) {
  if (!IsDue(call)) return false;
  const int error = errno;
  [[maybe_unused]] const bool was_written = ftruncate(file, 0) == 0;
  errno = error;
  return true;
}

}  // namespace

void SetFileFaults(const FileFaults& faults) {
  const std::lock_guard lock(TheLog().mutex);
  TheLog().faults = faults;
  TheLog().failed.clear();
  TheLog().made.clear();
}

std::string FailedFileCall() {
  const std::lock_guard lock(TheLog().mutex);
  return TheLog().failed;
}

std::string FileCallsMade() {
  const std::lock_guard lock(TheLog().mutex);
  return TheLog().made;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WRAP(result, name, parameters, arguments) \
  result __real_##name parameters;                \
  result __wrap_##name parameters { return IsDue(#name) ? -1 : __real_##name arguments; }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

// The library passes open, openat and fcntl at most one further argument, an integer.
WRAP(int, open, (const char* path, int flags, int mode), (path, flags, mode))
WRAP(int, openat, (int at, const char* path, int flags, int mode), (at, path, flags, mode))
WRAP(int, fcntl, (int file, int command, long value), (file, command, value))
WRAP(int, faccessat, (int at, const char* path, int mode, int flags), (at, path, mode, flags))
WRAP(int, fallocate, (int file, int mode, off_t at, off_t bytes), (file, mode, at, bytes))
WRAP(int, fchmod, (int file, mode_t mode), (file, mode))
WRAP(int, fchown, (int file, uid_t user, gid_t group), (file, user, group))
WRAP(int, flock, (int file, int operation), (file, operation))
WRAP(int, fstat, (int file, struct stat* status), (file, status))
WRAP(int, fstatfs, (int file, struct statfs* status), (file, status))
WRAP(int, getentropy, (void* buffer, size_t bytes), (buffer, bytes))
WRAP(ssize_t, listxattr, (const char* path, char* list, size_t bytes), (path, list, bytes))
WRAP(int, lstat, (const char* path, struct stat* status), (path, status))
WRAP(int, mkdir, (const char* path, mode_t mode), (path, mode))
WRAP(int, renameat, (int a, const char* from, int b, const char* to), (a, from, b, to))
WRAP(int, rmdir, (const char* path), (path))
WRAP(int, statx, (int at, const char* path, int flags, unsigned mask, struct statx* status),
     (at, path, flags, mask, status))
WRAP(int, unlinkat, (int at, const char* path, int flags), (at, path, flags))

decltype(close) __real_close;
decltype(fsync) __real_fsync;
decltype(mmap) __real_mmap;
decltype(pthread_create) __real_pthread_create;
decltype(pwrite) __real_pwrite;
decltype(renameat2) __real_renameat2;

// Linux frees the descriptor even when close fails.
int __wrap_close(int file) {
  if (!IsDueAndLosesData("close", file)) return __real_close(file);
  const int error = errno;
  __real_close(file);
  return Failing(error);
}

int __wrap_fsync(int file) { return IsDueAndLosesData("fsync", file) ? -1 : __real_fsync(file); }

void* __wrap_mmap(void* at, size_t bytes, int protection, int flags, int file, off_t offset) {
  return IsDue("mmap") ? MAP_FAILED : __real_mmap(at, bytes, protection, flags, file, offset);
}

int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                          void* argument) {
  return IsDue("pthread_create") ? EAGAIN
                                 : __real_pthread_create(thread, attributes, run, argument);
}

ssize_t __wrap_pwrite(int file, const void* data, size_t bytes, off_t offset) {
  const bool is_direct = (__real_fcntl(file, F_GETFL, 0) & O_DIRECT) != 0;
  if (is_direct && CurrentFaults().no_direct_writes) return Failing(EINVAL);
  return IsDue("pwrite") ? -1 : __real_pwrite(file, data, bytes, offset);
}

int __wrap_renameat2(int a, const char* from, int b, const char* to, unsigned flags) {
  if (CurrentFaults().no_exchange) return Failing(EINVAL);
  return IsDue("renameat2") ? -1 : __real_renameat2(a, from, b, to, flags);
}

}  // extern "C"
}  // namespace paddle_lite::test
