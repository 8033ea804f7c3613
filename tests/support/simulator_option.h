#pragma once

#include <cstdlib>
#include <string>

namespace paddle_lite::test {

// Gives one more of pl_cuda_sim's options to the processes that start during its life.
class SimulatorOption {
 public:
  explicit SimulatorOption(const std::string& option) {
    if (const char* options = std::getenv(kVariable)) before_ = options;
    setenv(kVariable, (before_ + " " + option).c_str(), 1);
  }
  ~SimulatorOption() { setenv(kVariable, before_.c_str(), 1); }
  SimulatorOption(const SimulatorOption&) = delete;
  SimulatorOption& operator=(const SimulatorOption&) = delete;

 private:
  static constexpr const char* kVariable = "PL_CUDA_SIM_OPTIONS";
  std::string before_;
};

}  // namespace paddle_lite::test
