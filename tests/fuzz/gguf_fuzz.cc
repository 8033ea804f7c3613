// The input is a GGUF file.
#include "tests/fuzz/any_file.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {

bool Check(std::string_view input) { return input.starts_with("GGUF") && CheckAnyFile(input); }

}  // namespace paddle_lite::fuzz
