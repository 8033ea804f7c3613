// Sets the pinned limit as told, and checks that the pool enforces the expected one.
// Usage: flags EXPECTED_MIB SET_BEFORE_PARSING SET_AFTER_PARSING [GFLAG...], with - for no call.
#include <gflags/gflags.h>
#include <paddle_lite/paddle_lite.h>

#include <cstdio>
#include <string>

#include "require.h"

namespace pl = paddle_lite;

namespace {

void SetLimit(const std::string& mib) {
  if (mib != "-") pl::SetFlag("cuda_pinned_memory_limit_mb", mib);
}

bool Fits(std::size_t mib) try {
  return pl::memory::Alloc(pl::CUDAPinnedPlace(), mib << 20).ptr() != nullptr;
} catch (const pl::Error& error) {
  if (error.code() != pl::ErrorCode::kResourceExhausted) throw;
  return false;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::size_t expected = std::stoul(argv[1]);
  const std::string after = argv[3];
  SetLimit(argv[2]);
  pl::SetFlag("init_allocated_mem", "true");
  gflags::ParseCommandLineFlags(&argc, &argv, true);
  SetLimit(after);

  Require(Fits(expected), "a block as large as the limit fits");
  Require(!Fits(expected + 1), "a larger block is refused");
  Require(pl::GetFlag("init_allocated_mem") == "true",
          "an untouched boolean gflag changes nothing");
} catch (const pl::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
