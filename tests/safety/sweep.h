// Failing each call that a scenario makes, one in each run.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "platform/error.h"

namespace paddle_lite::test {

struct Fault {
  std::string call;  // A CUDA call, "*" for any of those, or one in system_faults.h.
  int error = 0;     // The cudaError_t to return.
  ErrorCode code = ErrorCode::kExternal;  // What the library has to make of it, if it throws.
  bool sticky = false;
  bool lasting = false;  // The system call keeps failing until the library throws.
  int step = 1;          // Only every so many uses fail, where there are too many to try each.
};

// One run of a scenario, with one fault waiting in it.
class Trial {
 public:
  explicit Trial(const Fault& fault) : fault_(fault) {}

  // Runs `action`. If the fault makes it throw, checks the error and runs it again, which has to
  // work. A sticky error ends the scenario instead.
  void Do(const std::function<void()>& action);

  // Whether the device is lost, so that queued work will never run.
  bool DeviceIsLost() const;
  bool threw() const { return threw_; }

 private:
  const Fault& fault_;
  bool threw_ = false;
};

// It checks its results, and uses the library only inside Trial::Do, destructors aside.
using Scenario = void (*)(Trial&);

// Runs `scenario` with the first use of each fault's call failing, then the second, and so on.
// After each run it checks for races, leaks, the pools' stats and the thread's CUDA state.
void Sweep(Scenario scenario, const std::vector<Fault>& faults);

// The same, but each run has a process of its own, which covers what the library does only once.
// Call it first in a test.
void SweepFromColdStart(Scenario scenario, const std::vector<Fault>& faults);

}  // namespace paddle_lite::test
