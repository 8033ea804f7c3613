// What the examples' main functions share.
#pragma once

#include <gflags/gflags.h>
#include <paddle_lite/paddle_lite.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

DECLARE_bool(help);

namespace example {

// Reads the flags and calls `run`. --help prints `usage` and the flags that `file` defines.
inline int Main(int argc, char** argv, const char* file, const char* usage, void (*run)()) {
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
  if (FLAGS_help) {
    std::printf("%s\n\n", usage);
    std::vector<gflags::CommandLineFlagInfo> flags;
    gflags::GetAllFlags(&flags);
    for (const gflags::CommandLineFlagInfo& flag : flags) {
      if (flag.filename != file) continue;
      std::printf("  --%-18s %s\n", (flag.name + "=" + flag.default_value).c_str(),
                  flag.description.c_str());
    }
    return 0;
  }
  try {
    if (argc > 1) {
      throw std::runtime_error("Unexpected argument '" + std::string(argv[1]) + "'; see --help.");
    }
    run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", gflags::ProgramInvocationShortName(), error.what());
    return 1;
  }
}

inline paddle_lite::Place ParseComputePlace(const std::string& text) {
  const paddle_lite::Place place = paddle_lite::ParsePlace(text);
  if (paddle_lite::is_cuda_pinned_place(place)) {
    throw std::runtime_error("Pinned memory is for transfers; --place takes cpu or cuda:N.");
  }
  paddle_lite::DeviceContextPool::Instance().Get(place);  // Throws for a device that is not there.
  return place;
}

}  // namespace example
