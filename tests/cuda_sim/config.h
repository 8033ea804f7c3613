#ifndef PADDLE_LITE_TESTS_CUDA_SIM_CONFIG_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_CONFIG_H_

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cuda_sim {

inline constexpr int kMaxDevices = 16;

// The variable in which pl_cuda_sim hands its options, separated by spaces, to the simulator.
inline constexpr char kOptionsVariable[] = "PL_CUDA_SIM_OPTIONS";

struct Fault {
  std::string call;  // A call's name, or "*" for any.
  std::int64_t nth = 1;
  cudaError_t error = cudaErrorUnknown;
};

// What --remove_fence takes out of every kernel.
enum class Fence { kNone, kRelease, kAcquire, kFirstAlias, kLastAlias };

struct Config {
  int devices = 2;
  std::size_t device_bytes = std::size_t{4096} << 20;
  std::uint64_t seed = 1;
  std::vector<Fault> faults;
  bool peer_access = true;
  bool virtual_memory = true;
  bool multicast = true;
  Fence removed_fence = Fence::kNone;
  bool verbose = false;
};

// Applies one option, such as "--devices=4". Throws std::invalid_argument if it is wrong.
void ApplyOption(std::string_view option, Config& config);

// Throws std::invalid_argument unless `call` is "*" or a call that the simulator implements.
void CheckCallName(std::string_view call);

// The non-empty pieces of `text` between separators.
std::vector<std::string_view> Split(std::string_view text, char separator);

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_CONFIG_H_
