#pragma once

#include <string>
#include <string_view>

namespace paddle_lite::python {

// One of the library's messages, with Python's names in place of the C++ ones. What it quotes, such
// as a path or a key, stays as it is.
std::string SpellAsPython(std::string_view message);

}  // namespace paddle_lite::python
