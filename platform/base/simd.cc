#include "platform/base/simd.h"

#include <hwy/targets.h>

namespace paddle_lite {

std::string SimdLevel() {
  const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  const std::string name = hwy::TargetName(targets & -targets);  // The lowest bit is the best.
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

}  // namespace paddle_lite
