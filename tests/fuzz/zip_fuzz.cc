// The input is a zip archive, as PyTorch and NumPy write.
#include "tests/fuzz/any_file.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {

bool Check(std::string_view input) { return input.starts_with("PK") && CheckAnyFile(input); }

}  // namespace paddle_lite::fuzz
