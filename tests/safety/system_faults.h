// Makes new, mmap, mprotect, mlock2, posix_memalign or pthread_create fail for lack of resources,
// and close, fsync, linkat or renameat with an I/O error. The linker's --wrap sends the calls of
// this program and of the library here, but no shared library's.
#pragma once

#include <string>

namespace paddle_lite::test {

// Fails the `nth` use of `call` from now and, if `lasting`, all later ones.
void FailNthSystemCall(const std::string& call, int nth, bool lasting);
void EndSystemFaults();
// Since the last FailNthSystemCall.
bool SystemFaultFired();

// Tests allocate too, so operator new counts and fails only while one of these exists.
class NewMayFail {
 public:
  NewMayFail();
  ~NewMayFail();
  NewMayFail(const NewMayFail&) = delete;
  NewMayFail& operator=(const NewMayFail&) = delete;
};

}  // namespace paddle_lite::test
