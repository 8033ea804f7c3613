#include "tests/safety/system_faults.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>

namespace paddle_lite::test {
namespace {

std::string chosen;
bool lasts = false;
std::atomic<int> countdown = 0;
std::atomic<bool> fired = false;
std::atomic<bool> new_may_fail = false;

bool Fails(const char* call, int error = ENOMEM) {
  if (countdown <= 0 || chosen != call || --countdown != 0) return false;
  if (lasts) countdown = 1;
  errno = error;
  fired = true;
  return true;
}

void FailNewIfDue() {
  if (new_may_fail && Fails("new")) throw std::bad_alloc();
}

// A sync or a close that fails has not stored what was written.
bool FailsAndLosesData(const char* call, int file) {
  if (!Fails(call, EIO)) return false;
  [[maybe_unused]] const bool was_written = ftruncate(file, 0) == 0;
  errno = EIO;
  return true;
}

}  // namespace

void FailNthSystemCall(const std::string& call, int nth, bool lasting) {
  chosen = call;
  lasts = lasting;
  fired = false;
  countdown = nth;
}

void EndSystemFaults() { countdown = 0; }

bool SystemFaultFired() { return fired; }

NewMayFail::NewMayFail() { new_may_fail = true; }
NewMayFail::~NewMayFail() { new_may_fail = false; }

extern "C" {

decltype(mmap) __real_mmap;
decltype(mprotect) __real_mprotect;
decltype(mlock2) __real_mlock2;
decltype(posix_memalign) __real_posix_memalign;
decltype(pthread_create) __real_pthread_create;
decltype(close) __real_close;
decltype(fsync) __real_fsync;
decltype(linkat) __real_linkat;
decltype(renameat) __real_renameat;
void* __real__Znwm(size_t);
void* __real__Znam(size_t);
void* __real__ZnwmSt11align_val_t(size_t, std::align_val_t);
void* __real__ZnamSt11align_val_t(size_t, std::align_val_t);

void* __wrap__Znwm(size_t bytes) {
  FailNewIfDue();
  return __real__Znwm(bytes);
}

void* __wrap__Znam(size_t bytes) {
  FailNewIfDue();
  return __real__Znam(bytes);
}

void* __wrap__ZnwmSt11align_val_t(size_t bytes, std::align_val_t alignment) {
  FailNewIfDue();
  return __real__ZnwmSt11align_val_t(bytes, alignment);
}

void* __wrap__ZnamSt11align_val_t(size_t bytes, std::align_val_t alignment) {
  FailNewIfDue();
  return __real__ZnamSt11align_val_t(bytes, alignment);
}

void* __wrap_mmap(void* at, size_t bytes, int protection, int flags, int file, off_t offset) {
  return Fails("mmap") ? MAP_FAILED : __real_mmap(at, bytes, protection, flags, file, offset);
}

int __wrap_mprotect(void* at, size_t bytes, int protection) {
  return Fails("mprotect") ? -1 : __real_mprotect(at, bytes, protection);
}

int __wrap_mlock2(const void* at, size_t bytes, unsigned flags) {
  return Fails("mlock2") ? -1 : __real_mlock2(at, bytes, flags);
}

int __wrap_posix_memalign(void** result, size_t alignment, size_t bytes) {
  return Fails("posix_memalign") ? ENOMEM : __real_posix_memalign(result, alignment, bytes);
}

int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                          void* argument) {
  return Fails("pthread_create") ? EAGAIN
                                 : __real_pthread_create(thread, attributes, run, argument);
}

// Linux frees the descriptor even when close fails.
int __wrap_close(int file) {
  if (!FailsAndLosesData("close", file)) return __real_close(file);
  __real_close(file);
  errno = EIO;
  return -1;
}

int __wrap_fsync(int file) { return FailsAndLosesData("fsync", file) ? -1 : __real_fsync(file); }

int __wrap_linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return Fails("linkat", EIO) ? -1 : __real_linkat(from_folder, from, to_folder, to, flags);
}

int __wrap_renameat(int from_folder, const char* from, int to_folder, const char* to) {
  return Fails("renameat", EIO) ? -1 : __real_renameat(from_folder, from, to_folder, to);
}

}  // extern "C"
}  // namespace paddle_lite::test
