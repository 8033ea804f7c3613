// The library's own typed access to its flags.
#pragma once

#include <string>

namespace paddle_lite {

enum class Flag {
  kPinnedFraction,
  kPinnedLimitMb,
  kPinnedBackend,
  kCpuFraction,
  kGpuLimitMb,
  kGpuFraction,
  kGpuBackend,
  kUseSystemAllocator,
  kInitAllocatedMem,
  kCollectiveBackend,
  kNumThreads,
  kMemoryTraceFile,
};

// A number as it is, and a boolean as 0 or 1. The first read of a flag
// that was not set looks at its variable, and throws if that is out of range.
double FlagValue(Flag flag);

// The value as GetFlag gives it, which is the way to read a path or a choice.
std::string FlagText(Flag flag);

// "--name=value", or "FLAGS_name=value" if it came from the variable.
std::string DescribeFlag(Flag flag);

// The listener applies a new value for SetFlag, and refuses it by throwing. There is only one.
void SetFlagListener(void (*listener)(Flag));

}  // namespace paddle_lite
