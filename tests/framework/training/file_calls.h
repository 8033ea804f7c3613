// Faults in the system calls that a save makes. The linker's --wrap sends the library's here.
#pragma once

#include <string>

namespace paddle_lite::test {

struct FileFaults {
  int nth = 0;           // Counted over all the calls, from 1. With 0, none fails.
  int error = 0;         // Its errno. With 0, the process is killed before the call instead.
  bool lasting = false;  // Every later call of that function fails too.
  bool no_exchange = false;
  bool no_direct_writes = false;
};

void SetFileFaults(const FileFaults& faults);
// The call that has failed since, or nothing.
std::string FailedFileCall();
// The calls since, in order, each followed by a space.
std::string FileCallsMade();

}  // namespace paddle_lite::test
