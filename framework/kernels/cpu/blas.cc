#include "framework/kernels/cpu/blas.h"

#include <dlfcn.h>
#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "platform/internal.h"

namespace paddle_lite::kernels::cpu {
namespace {

constexpr const char* kLibrary = "libopenblas.so.0";

// From cblas.h.
constexpr int kRowMajor = 101;
constexpr int kNoTrans = 111;
constexpr int kTrans = 112;
constexpr int kPthreadsBuild = 1;

struct OpenBlas {
  void (*sgemm)(int order, int trans_a, int trans_b, int m, int n, int k, float alpha,
                const float* a, int lda, const float* b, int ldb, float beta, float* c,
                int ldc) = nullptr;
  int (*get_threads)() = nullptr;
  void (*set_threads)(int) = nullptr;
  // Of the other builds, OpenMP's would set the application's OpenMP, and the serial one may lack
  // locks.
  bool pthreads = false;
  bool ours_to_set = false;
};

constinit std::once_flag opened;
constinit OpenBlas openblas;

constinit std::mutex entrance;  // A fork keeps it, so that no new hold starts.
constinit std::mutex holds_mutex;
constinit int holds = 0;
constinit int threads_before = 1;

void BeforeFork() {
  entrance.lock();
  for (;; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
    const std::lock_guard lock(holds_mutex);
    if (holds == 0) return;
  }
}

void AfterFork() { entrance.unlock(); }

// Returns why there is no OpenBLAS, or nothing.
std::string Open() {
  void* const loaded_before = dlopen(kLibrary, RTLD_NOW | RTLD_NOLOAD);
  void* const library = loaded_before != nullptr ? loaded_before : dlopen(kLibrary, RTLD_NOW);
  OpenBlas found;
  int (*get_build)() = nullptr;
  if (library == nullptr || !FindFunction(library, "cblas_sgemm", found.sgemm) ||
      !FindFunction(library, "openblas_get_num_threads", found.get_threads) ||
      !FindFunction(library, "openblas_set_num_threads", found.set_threads) ||
      !FindFunction(library, "openblas_get_parallel", get_build)) {
    const char* const why = dlerror();
    return why != nullptr ? why : kLibrary;
  }
  found.pthreads = get_build() == kPthreadsBuild;
  found.ours_to_set = found.pthreads && loaded_before == nullptr;
  openblas = found;
  return {};
}

}  // namespace

BlasHold::BlasHold() {
  std::string missing;
  std::call_once(opened, [&] {
    missing = Open();
    // Registered after OpenBLAS's handler and the pools', and so run before them.
    pthread_atfork(BeforeFork, AfterFork, AfterFork);
  });
  if (!missing.empty()) {
    Log(LogLevel::kDebug, StrCat("Matmul on the CPU uses Eigen. OpenBLAS is faster, but cannot be "
                                 "opened: ",
                                 missing, "."));
  }
  const std::lock_guard enter(entrance);
  const std::lock_guard lock(holds_mutex);
  if (holds++ > 0 || !openblas.ours_to_set) return;
  threads_before = openblas.get_threads();
  if (threads_before != 1) openblas.set_threads(1);
}

BlasHold::~BlasHold() {
  const std::lock_guard lock(holds_mutex);
  // An application that loads OpenBLAS later shares this copy, and must find it as it would have.
  if (--holds == 0 && threads_before != 1 && openblas.get_threads() == 1) {
    openblas.set_threads(threads_before);
  }
}

bool BlasHold::is_openblas() const { return openblas.sgemm != nullptr; }

bool BlasHold::runs_on_caller() const {
  return !is_openblas() || (openblas.pthreads && openblas.get_threads() == 1);
}

void BlasHold::Multiply(const Sgemm& sgemm) const {
  if (!is_openblas()) return MultiplyWithEigen(sgemm);
  const auto& [m, n, k, a, b, c, c_leading, add] = sgemm;
  openblas.sgemm(kRowMajor, a.transposed ? kTrans : kNoTrans, b.transposed ? kTrans : kNoTrans,
                 static_cast<int>(m), static_cast<int>(n), static_cast<int>(k), 1, a.data,
                 static_cast<int>(a.leading), b.data, static_cast<int>(b.leading), add ? 1 : 0, c,
                 static_cast<int>(c_leading));
}

}  // namespace paddle_lite::kernels::cpu
