// Stands in for libFuzzer: runs a target on each file of a folder. The parser must accept those
// named good_* and refuse the others.
#include <cstdio>
#include <filesystem>

#include "platform/os/read_text.h"
#include "tests/fuzz/fuzz.h"

int main(int argc, char** argv) {
  using paddle_lite::fuzz::Require;
  Require(argc == 2, "the only argument is a folder of inputs");
  Require(!std::filesystem::is_empty(argv[1]), "the folder has inputs");
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    const std::string name = entry.path().filename();
    std::fprintf(stderr, "%s\n", name.c_str());

    Require(
        paddle_lite::fuzz::Check(paddle_lite::ReadText(entry.path())) == name.starts_with("good_"),
        "just the inputs named good_* are accepted");
  }
}
