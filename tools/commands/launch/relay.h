#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <thread>
#include <vector>

#include "tools/commands/launch/spawn.h"

namespace paddle_lite::tools {

// Copies pipes to this process's output by whole, labelled lines. It has a thread of its own, so
// that a slow reader holds up the ranks' output but not their signals.
class Relay {
 public:
  struct Source {
    Descriptor pipe;
    int target;
    std::string label;
    std::string unfinished = {};  // The start of a line.
  };

  explicit Relay(std::vector<Source> sources);
  ~Relay();

  // Returns once every pipe is closed and copied. If one stays open for `timeout`, what it holds
  // by then is copied. The result is the errno of a failed write, or 0.
  int Finish(std::chrono::milliseconds timeout);

 private:
  void Run();
  // Reads once, and returns the bytes read.
  std::size_t Pump(Source& source);
  void EndLine(Source& source);
  void Write(Source& source, std::string_view text);

  std::vector<Source> sources_;
  Descriptor timer_;
  int error_ = 0;
  std::thread thread_;
};

}  // namespace paddle_lite::tools
