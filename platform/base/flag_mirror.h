// Note [Flag mirror]: gflags needs variables of its own for our flags. A gflags::FlagSaver puts old
// values back into them, and calls nothing when it does. So SetFlag keeps them current, and also
// numbers each change in one more such variable. When that one goes back, they have been restored,
// and the next call that depends on a flag takes them up.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "platform/export.h"

namespace paddle_lite {

// A boolean flag uses `truth`, and any other `text`.
struct FlagVariable {
  std::string text;
  bool truth = false;
};

// Makes the flag's variable, which lasts as long as the process.
PADDLE_LITE_API FlagVariable& MirrorFlag(std::string_view name);

// A FlagSaver restores in the order of the names. This one sorts last, so that a thread which sees
// it change finds the others done.
inline constexpr const char* kFlagVersionName = "version_of_paddle_lite_flags";
PADDLE_LITE_API std::int64_t& MirrorFlagVersion();

struct FlagVersions {
  std::int64_t mirrored = 0;
  std::atomic<std::int64_t> applied{0};
};
extern constinit FlagVersions flag_versions;

inline bool FlagsWereRestored() {
  return std::atomic_ref(flag_versions.mirrored).load(std::memory_order_acquire) !=
         flag_versions.applied.load(std::memory_order_acquire);
}

void ApplyRestoredFlags();

// Call it with no pool's lock held, before anything that depends on a flag.
inline void RefreshFlags() {
  if (FlagsWereRestored()) [[unlikely]] {
    ApplyRestoredFlags();
  }
}

}  // namespace paddle_lite
