#ifndef PADDLE_LITE_TESTS_CUDA_SIM_NCCL_CONTROL_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_NCCL_CONTROL_H_

#include <dlfcn.h>

namespace cuda_sim {

// While `held`, what this process has asked of the stand-in for NCCL stays in progress, as it does
// behind a slow network. It needs the simulator.
inline void HoldNccl(bool held) {
  void* const library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  reinterpret_cast<void (*)(bool)>(dlsym(library, "ncclSimHold"))(held);
}

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_NCCL_CONTROL_H_
