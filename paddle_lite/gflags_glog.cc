// What paddle_lite::paddle_lite adds to paddle_lite::core: a gflag for each of the library's flags,
// and logging through glog. See Note [Flag mirror].
#include <gflags/gflags.h>
#include <glog/logging.h>

#include <cstdint>
#include <cstdio>
#include <deque>
#include <exception>
#include <string>

#include "platform/flags.h"
#include "platform/internal.h"
#include "platform/logging.h"

namespace paddle_lite {
namespace {

// All but the booleans are string gflags, so that a bad value gets our message with its range.
struct Definition {
  FlagInfo info;
  FlagVariable& current;
  FlagVariable initial;
};

// gflags keeps pointers into these until the process ends.
std::deque<Definition>& Definitions() {
  static auto& definitions = *new std::deque<Definition>;
  return definitions;
}

const Definition& Find(const char* name) {
  auto definition = Definitions().begin();
  while (definition->info.name != name) ++definition;
  return *definition;
}

bool Apply(const char* name, const std::string& text) {
  try {
    SetFlag(name, text);
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());  // Beside gflags' own report, which goes there.
    return false;
  }
}

// gflags validates a new value before it stores it, and also validates the stored values of the
// flags that the command line left alone. Those must not count as set.
bool OnText(const char* name, const std::string& text) {
  return &text == &Find(name).current.text || Apply(name, text);
}

bool OnBool(const char* name, bool value) {
  return value == Find(name).current.truth || Apply(name, value ? "true" : "false");
}

void Define(const FlagInfo& info) {
  FlagVariable& variable = MirrorFlag(info.name);
  Definition& flag = Definitions().emplace_back(Definition{info, variable, variable});
  const char* name = flag.info.name.c_str();
  const char* help = flag.info.help.c_str();
  if (info.default_value == "true" || info.default_value == "false") {
    const gflags::FlagRegisterer registerer(name, help, "paddle_lite", &variable.truth,
                                            &flag.initial.truth);
    gflags::RegisterFlagValidator(&variable.truth, OnBool);
  } else {
    const gflags::FlagRegisterer registerer(name, help, "paddle_lite", &variable.text,
                                            &flag.initial.text);
    gflags::RegisterFlagValidator(&variable.text, OnText);
  }
}

void DefineVersion() {
  static constinit std::int64_t initial = 0;
  const gflags::FlagRegisterer registerer(
      kFlagVersionName, "Not an option: it shows paddle_lite that a FlagSaver has ended",
      "paddle_lite", &MirrorFlagVersion(), &initial);
}

void WriteToGlog(LogLevel level, std::string_view message) {
  if (level == LogLevel::kDebug) {
    VLOG(1) << "paddle_lite: " << message;
  } else {
    LOG_AT_LEVEL(level == LogLevel::kWarning ? google::GLOG_WARNING : google::GLOG_ERROR)
        << "paddle_lite: " << message;
  }
}

// Runs before the application's own initializers, so that a callback that one of them sets is kept.
[[gnu::constructor(1000)]] void Install() {
  for (const FlagInfo& info : ListFlags()) {
    // Two of the application's shared libraries may each link this file.
    std::string value;
    if (!gflags::GetCommandLineOption(info.name.c_str(), &value)) Define(info);
  }
  if (Definitions().empty()) return;
  DefineVersion();
  SetLogCallback(WriteToGlog);
}

}  // namespace
}  // namespace paddle_lite
