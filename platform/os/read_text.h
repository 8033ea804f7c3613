#pragma once

#include <array>
#include <cstdio>
#include <memory>
#include <string>

namespace paddle_lite {

// All of a small file, such as one under /proc. Empty if it cannot be read. A std::ifstream would
// not close on exec, and would pass a lack of memory off as the file's end.
inline std::string ReadText(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"),
                                                             std::fclose);
  std::string text;
  if (file == nullptr) return text;
  std::array<char, BUFSIZ> buffer = {};
  while (const std::size_t size = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    text.append(buffer.data(), size);
  }
  return text;
}

}  // namespace paddle_lite
