// The input is a pickle, as Paddle writes, or a file in PyTorch's older format.
#include "tests/fuzz/any_file.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {

bool Check(std::string_view input) {
  return (input.starts_with('\x80') || input.starts_with('L')) && CheckAnyFile(input);
}

}  // namespace paddle_lite::fuzz
