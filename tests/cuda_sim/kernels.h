#ifndef PADDLE_LITE_TESTS_CUDA_SIM_KERNELS_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_KERNELS_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/cuda_sim/config.h"
#include "tests/cuda_sim/control.h"
#include "tests/cuda_sim/ptx/module.h"
#include "tests/cuda_sim/ptx/program.h"

namespace cuda_sim {

// The kernels that the program has registered. Registering only notes pointers: PTX is unpacked and
// decoded at a kernel's first launch. The caller locks.
class KernelRegistry {
 public:
  struct Loaded {
    std::string name;  // Demangled.
    ptx::Program program;
  };

  // Returns the handle of the new binary.
  void** AddBinary(void* wrapper);
  void RemoveBinary(void** handle);
  void AddKernel(void** binary, const void* stub, const char* symbol);

  // The kernel whose host stub is `stub`, which lasts for good. Refuses one that is not registered,
  // and one that cannot be decoded, after printing why.
  const Loaded& Load(const void* stub, Fence removed);
  void CountLaunch(const void* stub) { ++kernels_.at(stub).launches; }

  std::vector<KernelUse> List() const;

 private:
  struct Binary {
    void* wrapper;
    std::unique_ptr<ptx::Module> module;
  };
  struct Kernel {
    void** binary;
    const char* symbol;
    const Loaded* loaded = nullptr;
    std::int64_t launches = 0;
  };

  std::map<void**, std::unique_ptr<Binary>> binaries_;
  std::map<const void*, Kernel> kernels_;
  std::list<Loaded> loaded_;  // Queued work may outlive a kernel's binary.
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_KERNELS_H_
