// Finding cuBLAS and NCCL from where the CUDA runtime is.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "platform/cuda/call.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// It runs itself again, with a link to the runtime laid out as NVIDIA's wheels are.
TEST(CudaLibraries, AreFoundBesideTheRuntimeOrInANeighbouringWheel) {
  constexpr const char* kNeed = "This needs it";
  if (std::getenv("PADDLE_LITE_TEST_WHEELS") != nullptr) {
    EXPECT_NE(cuda::OpenBesideRuntime("libbeside.so.1", kNeed), nullptr);
    EXPECT_NE(cuda::OpenBesideRuntime("libneighbour.so.2", kNeed), nullptr);
    return;
  }
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {kNeed, "libneighbour.so.2", "LD_LIBRARY_PATH"},
                     [] { cuda::OpenBesideRuntime("libneighbour.so.2", kNeed); }));

  namespace fs = std::filesystem;
  Dl_info loaded{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(&cudaGetDevice), &loaded), 0);
  const fs::path runtime = loaded.dli_fname;
  const TempFolder folder;
  const fs::path nvidia = folder.path();
  const fs::path beside = nvidia / "cuda_runtime/lib";
  for (const fs::path& link : {beside / runtime.filename(), beside / "libbeside.so.1",
                               nvidia / "neighbour/lib/libneighbour.so.2"}) {
    fs::create_directories(link.parent_path());
    fs::create_symlink(fs::absolute(runtime), link);
  }
  // Preloaded by its path, so that the loader does not search that folder by itself.
  const CommandResult again = RunCommand(StrCat(
      "PADDLE_LITE_TEST_WHEELS=1 ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD='",
      (beside / runtime.filename()).string(), "' '", fs::read_symlink("/proc/self/exe").string(),
      "' --gtest_filter='CudaLibraries.*' 2>&1"));
  EXPECT_EQ(again.status, 0) << again.output;
}

}  // namespace
}  // namespace paddle_lite::test
