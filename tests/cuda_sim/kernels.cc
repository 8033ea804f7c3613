#include "tests/cuda_sim/kernels.h"

#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>

#include "tests/cuda_sim/errors.h"
#include "tests/cuda_sim/ptx/decoder.h"
#include "tests/cuda_sim/ptx/fatbin.h"

namespace cuda_sim {
namespace {

std::string Demangle(const char* symbol) {
  char* demangled = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
  std::string name = demangled != nullptr ? demangled : symbol;
  std::free(demangled);
  return name;
}

void RemoveFence(std::vector<ptx::Instruction>& code, Fence fence) {
  using ptx::Order;
  std::vector<ptx::Instruction*> alias_fences;
  for (ptx::Instruction& instruction : code) {
    if (instruction.kind == ptx::Instruction::kAliasFence) alias_fences.push_back(&instruction);
    if ((fence == Fence::kRelease && instruction.order == Order::kRelease) ||
        (fence == Fence::kAcquire && instruction.order == Order::kAcquire)) {
      instruction.order = Order::kRelaxed;
    }
  }
  if (alias_fences.empty()) return;
  if (fence == Fence::kFirstAlias) alias_fences.front()->kind = ptx::Instruction::kNothing;
  if (fence == Fence::kLastAlias) alias_fences.back()->kind = ptx::Instruction::kNothing;
}

}  // namespace

void** KernelRegistry::AddBinary(void* wrapper) {
  auto binary = std::make_unique<Binary>(Binary{wrapper, nullptr});
  void** handle = &binary->wrapper;
  binaries_[handle] = std::move(binary);
  return handle;
}

void KernelRegistry::RemoveBinary(void** handle) {
  std::erase_if(kernels_, [&](const auto& entry) { return entry.second.binary == handle; });
  binaries_.erase(handle);
}

void KernelRegistry::AddKernel(void** binary, const void* stub, const char* symbol) {
  kernels_.emplace(stub, Kernel{binary, symbol});
}

const KernelRegistry::Loaded& KernelRegistry::Load(const void* stub, Fence removed) {
  const auto found = kernels_.find(stub);
  Require(found != kernels_.end(), cudaErrorInvalidDeviceFunction, "that is not a kernel");
  Kernel& kernel = found->second;
  if (kernel.loaded != nullptr) return *kernel.loaded;
  const std::string name = Demangle(kernel.symbol);
  try {
    Binary& binary = *binaries_.at(kernel.binary);
    if (!binary.module)
      binary.module = std::make_unique<ptx::Module>(ptx::ExtractPtx(binary.wrapper));
    loaded_.push_back({name, ptx::Decode(*binary.module, kernel.symbol)});
    RemoveFence(loaded_.back().program.code, removed);
  } catch (const ptx::Unsupported& unsupported) {
    std::fprintf(stderr, "cuda_sim: cannot run %s: the simulator does not implement %s\n",
                 name.c_str(), unsupported.what.c_str());
    throw Refusal{cudaErrorNotSupported, "the kernel cannot be decoded"};
  }
  kernel.loaded = &loaded_.back();
  return *kernel.loaded;
}

std::vector<KernelUse> KernelRegistry::List() const {
  std::vector<KernelUse> uses;
  uses.reserve(kernels_.size());
  for (const auto& [stub, kernel] : kernels_)
    uses.push_back({Demangle(kernel.symbol), kernel.launches});
  return uses;
}

}  // namespace cuda_sim
