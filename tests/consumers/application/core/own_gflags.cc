// An application of the core whose own gflag has one of the library's names.
#include <gflags/gflags.h>
#include <glog/logging.h>
#include <paddle_lite/paddle_lite.h>

#include <cstdlib>

#include "../require.h"

DEFINE_double(fraction_of_cuda_pinned_memory_to_use, 0,
              "The application's own, set to 7 by the test");

namespace pl = paddle_lite;

int main(int argc, char** argv) {
  gflags::ParseCommandLineFlags(&argc, &argv, true);
  google::InitGoogleLogging(argv[0]);
  Require(FLAGS_fraction_of_cuda_pinned_memory_to_use == 7, "the application's flag is parsed");
  Require(pl::GetFlag("fraction_of_cuda_pinned_memory_to_use") == "0.5", "ours keeps its default");

  static int events = 0;
  pl::SetLogCallback([](pl::LogLevel level, auto) { events += level == pl::LogLevel::kDebug; });
  const pl::memory::Allocation block = pl::memory::Alloc(pl::CUDAPinnedPlace(), 1 << 20);
  Require(events > 0, "pool events reach the application's callback");

  if (std::getenv("PADDLE_LITE_EXPECT_SIM") != nullptr) {
    Require(pl::memory::GetStats(pl::CUDAPinnedPlace()).cuda_pinned > 0, "the simulator is loaded");
  }
}
