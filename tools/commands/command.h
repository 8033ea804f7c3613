// What the pl_* commands share: arguments, help, errors, JSON and progress.
#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "platform/internal.h"
#include "platform/place.h"

namespace paddle_lite::tools {

struct Help {
  std::string_view usage;    // "pl_load --model=PATH --place=P [--verify]"
  std::string_view summary;  // One sentence.
  std::string_view example;
  std::string_view file;  // __FILE__: the gflags defined there are listed as the options.
};

// A command's main: parses the arguments, answers --help, and runs `body`. Returns 0, or 1 after
// printing what `body` threw.
int RunCommand(int argc, char** argv, const Help& help, FunctionRef<void()> body);

// Throws unless the option was given.
const std::string& Required(std::string_view option, const std::string& value);

// The CPU, pinned memory and every device.
std::vector<Place> AllPlaces();

// Whether --json was given. Then PrintJson's one object is all that goes to stdout.
bool WantsJson();
void PrintJson(const nlohmann::ordered_json& report);

// One line on stderr that rewrites itself, if that is a terminal. It is erased at the end.
class Progress {
 public:
  explicit Progress(std::string label);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // `fraction` runs from 0 to 1.
  void Update(double fraction);

 private:
  std::string label_;
  bool on_terminal_;
  int percent_ = -1;
};

class Stopwatch {
 public:
  double Seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace paddle_lite::tools
