// What the tests of the examples share.
#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "tests/support/support.h"

namespace paddle_lite::test {

struct Output {
  int status = 0;
  std::string text = {};

  bool Has(std::string_view words) const { return text.find(words) != std::string::npos; }

  // The number after `word`, from each line that has `marker`.
  std::vector<double> Numbers(const std::string& word, const std::string& marker = "") const {
    std::vector<double> numbers;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      const std::size_t at = line.find(word + " ");
      if (at == std::string::npos || line.find(marker) == std::string::npos) continue;
      numbers.push_back(std::stod(line.substr(at + word.size())));
    }
    return numbers;
  }
  // Nine digits, as printed, tell any two float32 values apart.
  std::vector<double> losses() const { return Numbers("loss", "step "); }
  std::vector<double> norms() const { return Numbers("gradient norm", "step "); }
};

inline Output Launch(const std::string& program, const std::vector<std::string>& options,
                     int ranks = 1) {
  std::string command = "'" + BesideThisProgram(program) + "'";
  if (ranks > 1) {
    command = "'" + BesideThisProgram("pl_launch") + "' --nproc=" + std::to_string(ranks) + " -- " +
              command;
  }
  for (const std::string& option : options) command += " '" + option + "'";
  const CommandResult result = RunCommand(command + " 2>&1");
  return {result.status, result.output};
}

inline void ExpectRefusal(const std::string& program, const std::vector<std::string>& options,
                          std::string_view words) {
  const Output output = Launch(program, options);
  EXPECT_EQ(output.status, 1) << output.text;
  EXPECT_TRUE(output.Has(words)) << "no '" << words << "' in: " << output.text;
}

// Random values that bfloat16 holds exactly, within `scale`, a power of two, of zero.
inline std::vector<double> RandomValues(std::size_t count, std::uint64_t seed, double scale) {
  std::vector<double> values;
  for (const int byte : RandomBytes(count, seed)) values.push_back((byte - 128) * scale / 128);
  return values;
}

class OnEachDevice : public OnEachPlace {
 protected:
  void SetUp() override {
    if (GetParam() == kCpu) {
      SKIP_ON_SIMULATOR();
    }
    OnEachPlace::SetUp();
  }
  static std::string PlaceOption() { return "--place=" + ToString(GetParam()); }

  TempFolder folder_;
};
#define INSTANTIATE_ON_EACH_DEVICE(suite)                         \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(kCpu, kGpu0), \
                           [](const auto& run) { return NameOf(run.param); })

}  // namespace paddle_lite::test
