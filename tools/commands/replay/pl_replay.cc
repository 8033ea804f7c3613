#include <gflags/gflags.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>

#include "framework/io/internal.h"
#include "memory/allocation.h"
#include "memory/internal.h"
#include "platform/internal.h"
#include "tools/commands/command.h"
#include "tools/commands/replay/model.h"
#include "tools/commands/replay/page.h"
#include "tools/commands/replay/recording.h"
#include "tools/commands/replay/trace.h"

DEFINE_string(trace, "", "What --memory_trace_file recorded, or `a ID BYTES` and `f ID` lines");
DEFINE_string(place, "", "cpu, pinned or cuda:N; a recording shows all of its places without it");
DEFINE_string(limit_mb, "",
              "The limit to try, in MiB; if absent or 0, as recorded or as the flags set it");
DEFINE_string(html, "", "Also draw the memory on a page, in this file");

namespace paddle_lite::tools {
namespace {

std::optional<memory::Limit> LimitOption() {
  if (FLAGS_limit_mb.empty()) return std::nullopt;
  const std::optional<double> mb = ParseNumber<double>(FLAGS_limit_mb);
  if (!mb || !(*mb >= 0 && *mb <= 1 << 30)) {
    Fail(ErrorCode::kInvalidArgument, "--limit_mb must be a number from 0 to ", 1 << 30, ", not ",
         Quote(FLAGS_limit_mb), ".");
  }
  if (*mb == 0) return std::nullopt;
  return memory::Limit{static_cast<std::size_t>(*mb * kMiB), "--limit_mb=" + FLAGS_limit_mb};
}

// The flags that give a share would speak of this machine, not the job's.
std::optional<memory::Limit> LimitToTry(Place place) {
  if (auto limit = LimitOption()) return limit;
  const Flag flag = is_gpu_place(place) ? Flag::kGpuLimitMb : Flag::kPinnedLimitMb;
  if (is_cpu_place(place) || FlagValue(flag) == 0) return std::nullopt;
  return memory::Limit{static_cast<std::size_t>(FlagValue(flag)) * kMiB, DescribeFlag(flag)};
}

void WritePage(Page& page) {
  page.title = "Memory of " + std::filesystem::path(FLAGS_trace).filename().string();
  const std::string html = ToHtml(page);
  io::AtomicFile file(FLAGS_html);
  file.Write(html);
  file.Commit();
}

std::string Advice(std::optional<std::size_t> smallest_limit) {
  return StrCat(smallest_limit
                    ? StrCat(" The smallest limit that fits is ", FormatLimit(smallest_limit), ".")
                    : "",
                FLAGS_html.empty() ? "" : StrCat(" See ", Quote(FLAGS_html), "."));
}

// What a replay of a plain trace shows.
struct TraceResult {
  memory::Stats stats;
  std::optional<std::size_t> smallest_limit;
  std::optional<double> seconds;  // On the real pool.
};

// The page comes from the model, whose blocks can be watched.
void DrawModel(const History& requests, const memory::Limit& limit,
               std::optional<std::size_t> smallest) {
  if (FLAGS_html.empty()) return;
  Page page = {.source =
                   StrCat("Replayed on a model of the pool. The limit is ", limit.origin, ".")};
  page.reports.emplace_back(Replay(requests, limit), smallest);
  WritePage(page);
}

// Returns the smallest limit.
std::optional<std::size_t> Model(const Trace& trace, Place place) {
  const History requests = RequestsOf(trace, place);
  const memory::Limit limit = memory::LimitOf(place);
  const std::optional<std::size_t> smallest = SmallestLimit(requests, limit.bytes);
  DrawModel(requests, limit, smallest);
  return smallest;
}

std::string Refusal(const Trace& trace, std::size_t line, std::string_view error,
                    std::optional<std::size_t> smallest) {
  return StrCat(Escape(FLAGS_trace), ":", line, ": ", error, " The trace's live blocks peak at ",
                FormatBytes(trace.peak_live), ".", Advice(smallest));
}

void ReplayOnPool(const Trace& trace, Place place) {
  std::vector<std::optional<memory::Allocation>> blocks(trace.slots);
  Progress progress("Replaying");
  for (std::size_t i = 0; i < trace.events.size(); ++i) {
    const TraceEvent& event = trace.events[i];
    try {
      blocks[event.slot].reset();
      if (event.allocates) blocks[event.slot] = memory::Alloc(place, event.bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResourceExhausted) throw;
      FailBecause(error, Refusal(trace, event.line, error.what(), Model(trace, place)));
    }
    progress.Update(static_cast<double>(i) / static_cast<double>(trace.events.size()));
  }
}

TraceResult RunOnPool(const Trace& trace, Place place) {
  if (const auto limit = LimitOption()) memory::ApplyLimit(place, *limit);
  const Stopwatch stopwatch;
  ReplayOnPool(trace, place);
  const double seconds = stopwatch.Seconds();
  return {memory::GetStats(place), Model(trace, place), seconds};
}

// A device that this machine lacks has no size, so by default it gets the smallest that fits.
TraceResult RunOnModel(const Trace& trace, Place place) {
  const History requests = RequestsOf(trace, place);
  const std::optional<memory::Limit> given = LimitToTry(place);
  const std::optional<std::size_t> smallest = SmallestLimit(requests, given ? given->bytes : 0);
  const memory::Limit limit = given.value_or(
      smallest ? memory::Limit{*smallest, "the smallest that fits"}
               : memory::Limit{kLargestLimitMb * kMiB, "the largest that can be set"});
  DrawModel(requests, limit, smallest);
  const Report report(Replay(requests, limit), smallest);
  if (report.failures > 0) {
    Fail(ErrorCode::kResourceExhausted,
         Refusal(trace, report.focus().line, report.history.last_failure, smallest));
  }
  return {{.peak_allocated = report.peak.allocated,
           .peak_reserved = report.peak.reserved,
           .limit = limit.bytes,
           .system_allocations = report.system_allocations},
          smallest};
}

void RunTrace(const Trace& trace) {
  const Place place = ParsePlace(Required("place", FLAGS_place));
  const bool modelled = is_gpu_place(place) && place.device() >= CUDADeviceCount();
  const auto [stats, smallest, seconds] =
      modelled ? RunOnModel(trace, place) : RunOnPool(trace, place);
  if (WantsJson()) {
    using Json = nlohmann::ordered_json;
    return PrintJson({{"place", ToString(place)},
                      {"events", trace.events.size()},
                      {"peak_live", trace.peak_live},
                      {"peak_allocated", stats.peak_allocated},
                      {"peak_reserved", stats.peak_reserved},
                      {"limit", stats.limit},
                      {"smallest_limit", smallest ? Json(*smallest) : Json()},
                      {"system_allocations", stats.system_allocations},
                      {"modelled", modelled},
                      {"seconds", seconds ? Json(*seconds) : Json()}});
  }
  if (modelled) {
    std::printf("Replayed %zu events on a model of %s, which this machine lacks\n",
                trace.events.size(), ToString(place).c_str());
  } else {
    std::printf("Replayed %zu events on %s in %.1f ms\n", trace.events.size(),
                ToString(place).c_str(), *seconds * 1e3);
  }
  std::fputs(StrCat("Peak live                 ", FormatBytes(trace.peak_live),
                    "\nPeak allocated            ", FormatBytes(stats.peak_allocated),
                    "\nPeak reserved             ", FormatBytes(stats.peak_reserved),
                    "\nLimit                     ", FormatBytes(stats.limit),
                    "\nSmallest limit that fits  ", FormatLimit(smallest),
                    "\nSystem allocations        ", stats.system_allocations, "\n")
                 .c_str(),
             stdout);
}

void KeepChosenPlaces(std::vector<History>& places) {
  std::string names;
  for (const History& history : places) names += StrCat(names.empty() ? "" : ", ", history.place);
  if (!FLAGS_place.empty()) {
    const Place place = ParsePlace(FLAGS_place);
    std::erase_if(places, [&](const History& history) { return history.place != place; });
    if (places.empty())
      Fail(ErrorCode::kNotFound, Escape(FLAGS_trace), " has nothing on ", place, ", only on ",
           names, ".");
  }
  if (LimitOption() && places.size() > 1) {
    Fail(ErrorCode::kInvalidArgument, "--limit_mb needs --place, since ", Escape(FLAGS_trace),
         " has ", names, ".");
  }
}

// 0 if nothing failed.
std::size_t LimitAtLastFailure(const History& history) {
  PoolFigures now;
  std::size_t limit = 0;
  for (const Event& event : history.events) {
    now.Apply(event);
    if (event.verb == Verb::kFail) limit = now.limit;
  }
  return limit;
}

void RunRecording(Recording recording) {
  KeepChosenPlaces(recording.places);
  Page page = {.labels = std::move(recording.labels)};
  nlohmann::ordered_json places = nlohmann::ordered_json::array();
  std::string text;
  std::string failure;
  Progress progress("Replaying");
  for (History& history : recording.places) {
    progress.Update(static_cast<double>(places.size()) /
                    static_cast<double>(recording.places.size()));
    const std::optional<memory::Limit> limit = LimitToTry(history.place);
    const std::optional<std::size_t> smallest =
        SmallestLimit(history, limit ? limit->bytes : LimitAtLastFailure(history));
    if (limit) {
      history = Replay(history, *limit);
      page.source +=
          StrCat("Replayed on a model of the ", history.place, " pool with ", limit->origin, ". ");
    }
    const Report& report = page.reports.emplace_back(std::move(history), smallest);
    if (limit && report.failures > 0) {
      failure += StrCat(failure.empty() ? "" : "\n", Escape(FLAGS_trace), ":", report.focus().line,
                        ": ", report.history.last_failure, Advice(smallest));
    }
    places.push_back(ToJson(report));
    places.back()["replayed"] = limit.has_value();
    text += ToText(report);
  }
  if (page.source.empty()) page.source = "As recorded. ";
  if (!recording.complete) {
    page.source +=
        "The recording has no end: the job was killed or is still running, or the disk filled.";
  }
  if (!FLAGS_html.empty()) WritePage(page);
  if (!failure.empty()) throw Error(ErrorCode::kResourceExhausted, failure);
  if (WantsJson()) return PrintJson({{"complete", recording.complete}, {"places", places}});
  std::fputs(StrCat(Trim(page.source), "\n", text).c_str(), stdout);
}

// Ranks do not write to the name that the user gave the job.
void PointToRanks(const std::string& path) {
  const std::string first = memory::TaggedPath(path, "rank", 0);
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) || !std::filesystem::exists(first, ignored)) return;
  Fail(ErrorCode::kNotFound, "There is no ", Quote(path),
       ". Each rank records in a file of its own, such as ", Quote(first), ".");
}

void Run() {
  LimitOption();  // Before a long read.
  const std::string& path = Required("trace", FLAGS_trace);
  PointToRanks(path);
  std::ifstream input(path, std::ios::binary);
  input.peek();  // A folder opens, and fails only here.
  if (input.fail()) FailWithErrno(errno, "Cannot read " + Quote(path));
  if (std::error_code ignored; std::filesystem::equivalent(path, FLAGS_html, ignored)) {
    Fail(ErrorCode::kInvalidArgument, "--html would replace the trace. Give it another name.");
  }
  Lines lines(input, path);
  if (IsRecording(lines)) {
    RunRecording(ParseRecording(lines));
  } else {
    RunTrace(ParseTrace(lines));
  }
}

}  // namespace
}  // namespace paddle_lite::tools

int main(int argc, char** argv) {
  return paddle_lite::tools::RunCommand(
      argc, argv,
      {"pl_replay --trace=FILE [--place=P] [--limit_mb=N] [--html=FILE]",
       "Reports and draws a job's allocations, as recorded or replayed under another limit.",
       "pl_replay --trace=job.trace --place=pinned --limit_mb=512 --html=job.html", __FILE__},
      [] { paddle_lite::tools::Run(); });
}
