// Runs a command, and its children, with the simulator in place of the CUDA runtime.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <string>

#include "tests/cuda_sim/config.h"

namespace {

constexpr char kHelp[] = R"(Usage: pl_cuda_sim [OPTIONS] -- COMMAND [ARGUMENTS]

Runs COMMAND and its children on simulated CUDA devices. It must link the CUDA runtime shared.

  --devices=N            devices to simulate (default 2)
  --memory_mb=N          MiB on each device (default 4096)
  --seed=N               seed for the order in which streams run (default 1)
  --fail=CALL:N[:ERROR]  fail each process's Nth use of CALL ('*' for any) once, with ERROR
                         as a name or a number; may be repeated
  --no_peer_access       no device can reach another's memory, or open an IPC handle
  --no_virtual_memory    the devices lack the virtual memory API
  --no_multicast         the devices lack multicast
  --remove_fence=KIND    run every kernel without its release, acquire, first_alias or
                         last_alias fence, to see a test fail
  --verbose              say on stderr why each failed call failed

Example: pl_cuda_sim --memory_mb=512 --fail=cudaMalloc:3 -- pl_bandwidth
)";

// Puts the simulator, which the build leaves beside bin/, first on the library path.
void SelectSimulator() {
  namespace fs = std::filesystem;
  const fs::path folder =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "cuda_sim";
  if (!fs::exists(folder / "libcudart.so.13")) {
    throw std::runtime_error("there is no libcudart.so.13 in " + folder.string() +
                             "; build the target cuda_sim");
  }
  std::string path = folder.string();
  if (path.find_first_of(":;") != std::string::npos) {
    throw std::runtime_error("LD_LIBRARY_PATH cannot hold " + path +
                             "; build in a folder with no ':' or ';' in its path");
  }
  const char* rest = std::getenv("LD_LIBRARY_PATH");
  if (rest != nullptr && *rest != '\0') path.append(":").append(rest);
  setenv("LD_LIBRARY_PATH", path.c_str(), 1);
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  cuda_sim::Config config;
  std::string options;
  for (++argv; *argv != nullptr && **argv == '-'; ++argv) {
    const std::string_view option = *argv;
    if (option == "--") {
      ++argv;
      break;
    }
    if (option == "--help" || option == "-h") {
      std::fputs(kHelp, stdout);
      return 0;
    }
    cuda_sim::ApplyOption(option, config);
    options.append(option).append(" ");
  }
  if (*argv == nullptr) throw std::invalid_argument("there is no command to run");

  SelectSimulator();
  setenv(cuda_sim::kOptionsVariable, options.c_str(), 1);
  execvp(*argv, argv);
  const std::string cause = std::strerror(errno);
  throw std::runtime_error("cannot run '" + std::string(*argv) + "': " + cause);
} catch (const std::invalid_argument& error) {
  std::fprintf(stderr, "pl_cuda_sim: %s. See pl_cuda_sim --help.\n", error.what());
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "pl_cuda_sim: %s.\n", error.what());
  return 1;
}
