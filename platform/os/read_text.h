#pragma once

#include <fstream>
#include <sstream>
#include <string>

namespace paddle_lite {

// All of a small file, such as one under /proc. Empty if it cannot be read.
inline std::string ReadText(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

}  // namespace paddle_lite
