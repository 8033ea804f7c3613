#include "tools/commands/command.h"

#include <gflags/gflags.h>
#include <glog/logging.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "platform/flags.h"
#include "platform/internal.h"
#include "platform/logging.h"
#include "platform/version.h"

DEFINE_bool(json, false, "Print one JSON object instead of text");
DECLARE_bool(help);
DECLARE_bool(version);

namespace paddle_lite::tools {
namespace {

void PrintHelp(const Help& help) {
  std::string usage(help.usage);
  usage.insert(std::min(usage.find(" -- "), usage.size()), " [--json]");
  std::string text = StrCat("Usage: ", usage, "\n", help.summary, "\n\n  ", help.example, "\n\n");
  std::vector<gflags::CommandLineFlagInfo> options;
  gflags::GetAllFlags(&options);
  for (const std::string_view file : {help.file, std::string_view(__FILE__)}) {
    for (const gflags::CommandLineFlagInfo& option : options) {
      if (option.filename != file) continue;
      const std::string gap(option.name.size() < 10 ? 10 - option.name.size() : 0, ' ');
      text += StrCat("  --", option.name, gap, "  ", option.description, "\n");
    }
  }
  text += "  --v=1         Log what the pools do\n";
  text += "\nThe library's flags, also read from variables named FLAGS_<name>:\n";
  for (const FlagInfo& flag : ListFlags()) {
    text += StrCat("  --", flag.name, "=", flag.default_value, "\n");
  }
  std::fputs(text.c_str(), stdout);
}

// gflags would take `--save --verify` as a file name, and `--save=$UNSET` as no option at all.
void RefuseMissingValues(const Help& help) {
  std::vector<gflags::CommandLineFlagInfo> options;
  gflags::GetAllFlags(&options);
  for (const gflags::CommandLineFlagInfo& option : options) {
    if (option.filename != help.file || option.is_default) continue;
    if (option.current_value.empty() || option.current_value.starts_with("--")) {
      Fail(ErrorCode::kInvalidArgument, "--", option.name, " needs a value. Usage: ", help.usage);
    }
  }
}

// Past `ulimit -f`, a write to stdout then fails instead of ending the process. Unlike SIG_IGN, a
// handler does not pass to the programs that a command starts.
void CatchFileSizeSignal() {
  if (std::signal(SIGXFSZ, [](int /*signal*/) {}) == SIG_IGN) std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace

int RunCommand(int argc, char** argv, const Help& help, FunctionRef<void()> body) {
  const std::string name(help.usage.substr(0, help.usage.find(' ')));
  CatchFileSizeSignal();
  SetLogCallback([name](LogLevel level, std::string_view message) {
    if (level == LogLevel::kDebug && FLAGS_v < 1) return;
    std::fputs(StrCat(name, ": ", message, "\n").c_str(), stderr);
  });
  try {
    if (argc == 2 && std::string_view(argv[1]) == "-h") {
      PrintHelp(help);
      return 0;
    }
    gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
    if (FLAGS_help) {
      PrintHelp(help);
      return 0;
    }
    if (FLAGS_version) {
      std::printf("%s %d.%d.%d\n", name.c_str(), PADDLE_LITE_VERSION_MAJOR,
                  PADDLE_LITE_VERSION_MINOR, PADDLE_LITE_VERSION_PATCH);
      return 0;
    }
    if (argc > 1) {
      Fail(ErrorCode::kInvalidArgument, "Unexpected argument ", Quote(argv[1]),
           ". Usage: ", help.usage);
    }
    RefuseMissingValues(help);
    for (const FlagInfo& flag : ListFlags()) GetFlag(flag.name);  // Refuses a bad variable now.
    body();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      FailWithErrno(errno, "Cannot write the report");
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name.c_str(), error.what());
    return 1;
  }
}

const std::string& Required(std::string_view option, const std::string& value) {
  if (value.empty()) Fail(ErrorCode::kInvalidArgument, "--", option, " is required; see --help.");
  return value;
}

std::vector<Place> AllPlaces() {
  std::vector<Place> places = {CPUPlace(), CUDAPinnedPlace()};
  for (int device = 0; device < CUDADeviceCount(); ++device) places.push_back(CUDAPlace(device));
  return places;
}

bool WantsJson() { return FLAGS_json; }

void PrintJson(const nlohmann::ordered_json& report) {
  using Handler = nlohmann::ordered_json::error_handler_t;
  std::puts(report.dump(2, ' ', /*ensure_ascii=*/true, Handler::replace).c_str());
}

Progress::Progress(std::string label)
    : label_(std::move(label)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (percent_ >= 0) std::fputs("\r\x1b[K", stderr);
}

void Progress::Update(double fraction) {
  const int percent = fraction > 0 ? static_cast<int>(100 * fraction) : 0;
  if (!on_terminal_ || percent == percent_) return;
  percent_ = percent;
  std::fprintf(stderr, "\r%s %d%%", label_.c_str(), percent);
}

}  // namespace paddle_lite::tools
