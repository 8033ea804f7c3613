// Lends the library PyTorch's OpenMP threads. They spin for some milliseconds after each operator,
// so threads of our own would have to fight them for the cores.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/gil.h"
#include "platform/internal.h"
#include "platform/thread_pool.h"

namespace paddle_lite::python {
namespace {

struct TorchFunctions {
  int (*get_num_threads)() = nullptr;
  bool (*in_parallel_region)() = nullptr;
  // What `#pragma omp parallel` compiles to. LLVM's and Intel's runtimes have it too.
  void (*parallel)(void (*work)(void*), void* argument, unsigned threads, unsigned flags) = nullptr;
  int (*pause_resource_all)(int kind) = nullptr;
};

thread_local bool used_team = false;  // Since this thread last forked.

// How many libraries the process has ever loaded. Asking costs far less than a dlopen.
std::uint64_t LibrariesLoaded() {
  std::uint64_t count = 0;
  const auto read = [](dl_phdr_info* first, std::size_t /*size*/, void* result) {
    *static_cast<std::uint64_t*>(result) = first->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

std::optional<TorchFunctions> LookUpTorch() {
  void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  // In the loader's order, since a preloaded OpenMP runtime takes the place of PyTorch's own.
  const auto find_openmp = [&](const char* name, auto& function) {
    return FindFunction(RTLD_DEFAULT, name, function) || FindFunction(library, name, function);
  };
  TorchFunctions found;
  const bool complete =
      library != nullptr &&
      FindFunction(library, "_ZN2at15get_num_threadsEv", found.get_num_threads) &&
      FindFunction(library, "_ZN2at18in_parallel_regionEv", found.in_parallel_region) &&
      find_openmp("GOMP_parallel", found.parallel) &&
      find_openmp("omp_pause_resource_all", found.pause_resource_all);
  return complete ? std::optional(found) : std::nullopt;
}

// Null until PyTorch is loaded. It needs no GIL.
const TorchFunctions* FindTorch() {
  static constinit Lazy<TorchFunctions> functions;
  static constinit std::atomic<const TorchFunctions*> known{nullptr};
  static constinit std::atomic<std::uint64_t> searched{0};
  if (known != nullptr) return known;
  const std::uint64_t loaded = LibrariesLoaded();
  if (loaded == searched) return nullptr;
  if (const std::optional<TorchFunctions> found = LookUpTorch()) {
    known = &functions.Get([&] { return new TorchFunctions(*found); });
  }
  searched = loaded;
  return known;
}

int TorchThreads() {
  constexpr int kUseOwnThreads = 0;
  // OpenMP keeps a team for each calling thread, and only Python's threads run operators.
  if (PyGILState_GetThisThreadState() == nullptr) return kUseOwnThreads;
  const TorchFunctions* const torch = FindTorch();
  if (torch == nullptr) return kUseOwnThreads;
  if (torch->in_parallel_region()) return 1;
  const int threads = torch->get_num_threads();
  // With one, which torchrun sets by default, nothing spins and there is nothing to lend.
  if (threads == 1 || FlagValue(Flag::kNumThreads) > threads) return kUseOwnThreads;
  return threads;
}

void RunOnTorchThreads(int /*threads*/, const std::function<void()>& work) {
  // As in PyTorch's operators, since libgomp ends the threads that a smaller team leaves out.
  constexpr unsigned kWholeTeam = 0;
  const auto call = [](void* function) { (*static_cast<std::function<void()>*>(function))(); };
  used_team = true;
  FindTorch()->parallel(call, const_cast<std::function<void()>*>(&work), kWholeTeam, /*flags=*/0);
}

// In a forked child, libgomp waits for good for the forking thread's team. We may have been the
// first to start that, in a program whose children could run operators without us.
void EndTeamBeforeFork() {
  constexpr int kOmpPauseSoft = 1;
  if (std::exchange(used_team, false)) FindTorch()->pause_resource_all(kOmpPauseSoft);
}

// The fork may have come before this module was loaded, and then only the kernel knows of it.
bool MayBeForkedChild() {
  constexpr int kFieldsFromNameToFlags = 6;      // See proc_pid_stat(5).
  constexpr unsigned kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC.
  const std::string status = ReadText("/proc/self/stat");
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < kFieldsFromNameToFlags; ++i) fields >> skipped;
  unsigned flags = 0;
  return !(fields >> flags) || (flags & kForkedWithoutExec) != 0;
}

void UseTorchThreads(bool use) {
  ThreadPoolCallbacks pool;
  if (use && ForkDepth() == 0 && !MayBeForkedChild()) pool = {TorchThreads, RunOnTorchThreads};
  WithoutGil([&] { SetThreadPool(pool); });
}

}  // namespace

void BindTorchThreads(nb::module_& module) {
  pthread_atfork(EndTeamBeforeFork, nullptr, nullptr);
  UseTorchThreads(true);
  module.def("use_torch_threads", UseTorchThreads, nb::arg("use"),
             "Whether CPU work runs on PyTorch's threads once PyTorch is loaded, as it does by "
             "default. A forked child never uses them.");
}

}  // namespace paddle_lite::python
