#include "platform/flags.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>

#include "platform/base/fail.h"
#include "platform/base/flag_mirror.h"
#include "platform/base/flag_table.h"
#include "platform/base/log.h"
#include "platform/os/fork.h"

namespace paddle_lite {
namespace {

enum class FlagType { kFraction, kInteger, kBool, kChoice, kPath };

struct FlagSpec {
  Flag flag;
  std::string_view name;
  FlagType type;
  double default_value;
  std::string_view help;
  double most = 1;
  std::string_view choices = {};
};

constexpr double kMostMb = 1 << 30;
constexpr std::size_t kLongestPath = 4095;

constexpr std::array kTable = {
    FlagSpec{Flag::kPinnedFraction, "fraction_of_cuda_pinned_memory_to_use", FlagType::kFraction,
             0.5,
             "Pinned limit: this share of usable memory, split among the ranks on the machine"},
    FlagSpec{Flag::kPinnedLimitMb, "cuda_pinned_memory_limit_mb", FlagType::kInteger, 0,
             "Pinned limit for this process in MiB; overrides the fraction unless 0", kMostMb},
    FlagSpec{Flag::kPinnedBackend, "pinned_memory_backend", FlagType::kChoice, 0,
             "Source of pinned memory; auto is cuda with a GPU, else mlock and then pageable", 0,
             "auto,cuda,mlock,pageable"},
    FlagSpec{Flag::kCpuFraction, "fraction_of_cpu_memory_to_use", FlagType::kFraction, 1,
             "CPU limit: this share of usable memory"},
    FlagSpec{Flag::kGpuLimitMb, "gpu_memory_limit_mb", FlagType::kInteger, 0,
             "Limit for each device in MiB; 0 is the device's memory", kMostMb},
    FlagSpec{Flag::kGpuFraction, "fraction_of_gpu_memory_to_use", FlagType::kFraction, 0,
             "Share of a device's free memory to reserve at first use; not a limit"},
    FlagSpec{Flag::kGpuBackend, "gpu_memory_backend", FlagType::kChoice, 0,
             "Source of device memory; auto is mapped pages, and legacy CUDA IPC needs malloc", 0,
             "auto,malloc"},
    FlagSpec{Flag::kUseSystemAllocator, "use_system_allocator", FlagType::kBool, 0,
             "Bypass the pools, for memory checkers; limits still hold"},
    FlagSpec{Flag::kInitAllocatedMem, "init_allocated_mem", FlagType::kBool, 0,
             "Fill fresh blocks with 0xFF bytes, which read as NaN or -1"},
    FlagSpec{Flag::kCollectiveBackend, "collective_backend", FlagType::kChoice, 0,
             "What serves the collectives of new process groups", 0, "auto,symmetric,mpi,nccl"},
    FlagSpec{Flag::kNumThreads, "paddle_num_threads", FlagType::kInteger, 0,
             "CPU threads; 0 follows affinity, the cgroup's quota and the ranks on the machine",
             1024},
    FlagSpec{Flag::kMemoryTraceFile, "memory_trace_file", FlagType::kPath, 0,
             "Record every allocation in this file, for pl_replay; empty records nothing"},
};

static_assert(std::ranges::max(kTable, {}, &FlagSpec::name).name < kFlagVersionName);

consteval bool FlagsIndexTheTable() {
  for (std::size_t i = 0; i < kTable.size(); ++i) {
    if (static_cast<std::size_t>(kTable[i].flag) != i) return false;
  }
  return true;
}
static_assert(FlagsIndexTheTable(), "Put the rows in the order of the enum");

enum class Source { kUnread, kDefault, kVariable, kCall };

struct Value {
  double number = 0;
  std::string path = {};
};

// See Note [Flag mirror].
struct GflagsMirror {
  FlagVariable variable;
  std::optional<std::string> at_start;  // What stands for the variable or the default.
  std::string written;                  // What the variable holds, unless it has been restored.
};

struct FlagState {
  std::atomic<double> value{0};
  std::atomic<Source> source{Source::kUnread};
  std::string* path = nullptr;     // Under ProcessLock::kLeaf. It outlives static destructors.
  GflagsMirror* mirror = nullptr;  // Under ProcessLock::kConfig.
};

constinit std::array<FlagState, kTable.size()> states;
constinit std::atomic<void (*)(Flag)> flag_listener{nullptr};
// The listener may reach the application's log callback, and that may allocate.
constinit thread_local bool in_listener = false;

const FlagSpec& SpecOf(Flag flag) { return kTable[static_cast<std::size_t>(flag)]; }
FlagState& StateOf(Flag flag) { return states[static_cast<std::size_t>(flag)]; }

Flag Find(std::string_view name) {
  std::string known;
  for (const FlagSpec& spec : kTable) {
    if (spec.name == name) return spec.flag;
    known += StrCat(known.empty() ? "" : ", ", spec.name);
  }
  Fail(ErrorCode::kNotFound, "There is no flag ", Quote(name), ". The flags are ", known, ".");
}

std::string Range(const FlagSpec& spec) {
  if (spec.type == FlagType::kFraction) return "a number from 0 to 1";
  if (spec.type == FlagType::kBool) return "true or false";
  if (spec.type == FlagType::kPath) return "the path of a file, or empty";
  if (spec.type == FlagType::kInteger) {
    return StrCat("a whole number from 0 to ", std::llround(spec.most));
  }
  std::string text;
  for (const std::string_view choice : Split(spec.choices, ',')) {
    text += StrCat(text.empty() ? "one of " : ", ", choice);
  }
  return text;
}

std::string Format(const FlagSpec& spec, const Value& given) {
  if (spec.type == FlagType::kPath) return given.path;
  const double value = given.number;
  if (spec.type == FlagType::kFraction) return FormatDouble(value);
  if (spec.type == FlagType::kBool) return value != 0 ? "true" : "false";
  if (spec.type == FlagType::kInteger) return StrCat(std::llround(value));
  return std::string(Split(spec.choices, ',')[std::llround(value)]);
}

std::optional<double> PositionIn(std::string_view choices, std::string_view word) {
  const std::vector<std::string_view> list = Split(choices, ',');
  const auto found = std::find(list.begin(), list.end(), word);
  if (found == list.end()) return std::nullopt;
  return static_cast<double>(found - list.begin());
}

// `prefix` is how the user spelled the flag: "--" or "FLAGS_".
Value Parse(const FlagSpec& spec, std::string_view prefix, std::string_view text) {
  const std::string word = ToLower(Trim(text));
  if (spec.type == FlagType::kPath) {
    // gflags takes the next option for a value that is missing.
    const bool usable = text.size() <= kLongestPath && text.find('\0') == std::string_view::npos;
    if (usable && !text.starts_with("--")) return {0, std::string(text)};
  } else if (spec.type == FlagType::kChoice) {
    if (const auto position = PositionIn(spec.choices, word)) return {*position};
  } else if (spec.type == FlagType::kBool) {
    if (PositionIn("true,t,yes,y,on,1", word)) return {1};
    if (PositionIn("false,f,no,n,off,0", word)) return {0};
  } else if (const auto number = ParseNumber<double>(word)) {
    const bool right_kind = spec.type == FlagType::kFraction || *number == std::floor(*number);
    if (right_kind && *number >= 0 && *number <= spec.most) return {std::abs(*number)};
  }
  Fail(ErrorCode::kInvalidArgument, prefix, spec.name, " must be ", Range(spec), ", not ",
       Quote(text), ".");
}

// These two need ProcessLock::kLeaf.
Value Load(const FlagState& state) {
  return {state.value, state.path == nullptr ? "" : *state.path};
}

void Store(FlagState& state, const Value& value, Source source) {
  delete std::exchange(state.path, value.path.empty() ? nullptr : new std::string(value.path));
  state.value = value.number;
  state.source = source;
}

// Null if the variable is unset or empty.
const char* VariableOf(const FlagSpec& spec) {
  const char* text = std::getenv(StrCat("FLAGS_", spec.name).c_str());
  return text != nullptr && *text != '\0' ? text : nullptr;
}

// From here on they need ProcessLock::kConfig.

void Notify(Flag flag) {
  const auto listener = flag_listener.load();
  if (listener == nullptr) return;
  in_listener = true;
  try {
    listener(flag);
  } catch (...) {
    in_listener = false;
    throw;
  }
  in_listener = false;
}

struct Setting {
  Value value;
  Source source;
};

Setting Exchange(Flag flag, const Setting& setting) {
  FlagState& state = StateOf(flag);
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  Setting old = {Load(state), state.source};
  Store(state, setting.value, setting.source);
  return old;
}

std::string ReadMirror(Flag flag) {
  const FlagVariable& variable = StateOf(flag).mirror->variable;
  if (SpecOf(flag).type != FlagType::kBool) return variable.text;
  return variable.truth ? "true" : "false";
}

// gflags stores a value that it has passed to SetFlag once more, so `text` is spelled as given.
void WriteMirror(Flag flag, std::string_view text) {
  GflagsMirror& mirror = *StateOf(flag).mirror;
  if (SpecOf(flag).type == FlagType::kBool) {
    mirror.variable.truth = Parse(SpecOf(flag), "--", text).number != 0;
  } else {
    mirror.variable.text = text;
  }
  mirror.written = ReadMirror(flag);
}

void AdvanceVersion() {
  const std::int64_t next = flag_versions.applied + 1;
  std::atomic_ref(flag_versions.mirrored) = next;
  flag_versions.applied = next;
}

// Returns why some could not be applied. Those keep the value in force.
std::vector<std::string> ApplyMirrors() {
  // A limit may follow from two flags, so all are stored before any is applied.
  std::vector<std::pair<Flag, Setting>> replaced;
  std::vector<std::string> refusals;
  const auto refuse = [&](Flag flag, const Error& error) {
    WriteMirror(flag, StateOf(flag).mirror->written);
    refusals.push_back(StrCat("A gflags::FlagSaver could not restore --", SpecOf(flag).name,
                              ", which stays ", Quote(ReadMirror(flag)), ". ", error.what()));
  };
  for (const FlagSpec& spec : kTable) {
    const Flag flag = spec.flag;
    const GflagsMirror* mirror = StateOf(flag).mirror;
    if (mirror == nullptr || ReadMirror(flag) == mirror->written) continue;
    const std::string text = ReadMirror(flag);
    try {
      const Setting restored = text == mirror->at_start
                                   ? Setting{{}, Source::kUnread}
                                   : Setting{Parse(SpecOf(flag), "--", text), Source::kCall};
      replaced.emplace_back(flag, Exchange(flag, restored));
    } catch (const Error& error) {
      refuse(flag, error);
    }
  }
  for (const auto& [flag, old] : replaced) {
    try {
      Notify(flag);
      StateOf(flag).mirror->written = ReadMirror(flag);
    } catch (const Error& error) {
      Exchange(flag, old);
      refuse(flag, error);
    }
  }
  return refusals;
}

}  // namespace

constinit FlagVersions flag_versions;

FlagVariable& MirrorFlag(std::string_view name) {
  const Flag flag = Find(name);
  const FlagSpec& spec = SpecOf(flag);
  const std::lock_guard lock(ProcessMutex(ProcessLock::kConfig));
  FlagState& state = StateOf(flag);
  // Reading any other flag now would hide a variable that the application sets before its first
  // use.
  const bool read = spec.type == FlagType::kBool || state.source != Source::kUnread;
  std::string text = Format(spec, {spec.default_value});
  try {
    if (read) {
      text = FlagText(flag);
    } else if (const char* variable = VariableOf(spec)) {
      text = variable;
    }
  } catch (const Error&) {
    // The first call that needs the flag reports its bad variable.
  }
  state.mirror = new GflagsMirror;
  WriteMirror(flag, text);
  // A value from SetFlag cannot be read again from the environment.
  if (state.source != Source::kCall) state.mirror->at_start = text;
  return state.mirror->variable;
}

std::int64_t& MirrorFlagVersion() { return flag_versions.mirrored; }

void ApplyRestoredFlags() {
  if (in_listener) return;
  std::unique_lock lock(ProcessMutex(ProcessLock::kConfig));
  if (!FlagsWereRestored()) return;
  const std::vector<std::string> refusals = ApplyMirrors();
  AdvanceVersion();
  lock.unlock();
  for (const std::string& refusal : refusals) Log(LogLevel::kError, refusal);
}

double FlagValue(Flag flag) {
  FlagState& state = StateOf(flag);
  if (state.source == Source::kUnread) {
    const FlagSpec& spec = SpecOf(flag);
    const char* text = VariableOf(spec);
    const bool given = text != nullptr;
    const Value value = given ? Parse(spec, "FLAGS_", text) : Value{spec.default_value};
    const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
    if (state.source == Source::kUnread) {
      Store(state, value, given ? Source::kVariable : Source::kDefault);
    }
  }
  return state.value;
}

std::string FlagText(Flag flag) {
  FlagValue(flag);
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  return Format(SpecOf(flag), Load(StateOf(flag)));
}

std::string DescribeFlag(Flag flag) {
  const std::string value = FlagText(flag);
  return StrCat(StateOf(flag).source == Source::kVariable ? "FLAGS_" : "--", SpecOf(flag).name, "=",
                value);
}

void SetFlagListener(void (*listener)(Flag)) { flag_listener = listener; }

void SetFlag(std::string_view name, std::string_view value) {
  const Flag flag = Find(name);
  const Value parsed = Parse(SpecOf(flag), "--", value);
  RefreshFlags();

  const std::lock_guard lock(ProcessMutex(ProcessLock::kConfig));
  const Setting old = Exchange(flag, {parsed, Source::kCall});
  try {
    Notify(flag);
  } catch (...) {
    Exchange(flag, old);
    throw;
  }
  if (StateOf(flag).mirror == nullptr) return;
  WriteMirror(flag, value);
  AdvanceVersion();
}

std::string GetFlag(std::string_view name) {
  RefreshFlags();
  return FlagText(Find(name));
}

std::vector<FlagInfo> ListFlags() {
  std::vector<FlagInfo> flags;
  flags.reserve(kTable.size());
  for (const FlagSpec& spec : kTable) {
    flags.push_back({std::string(spec.name), Format(spec, {spec.default_value}), Range(spec),
                     std::string(spec.help)});
  }
  return flags;
}

}  // namespace paddle_lite
