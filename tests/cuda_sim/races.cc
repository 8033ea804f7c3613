// For TSan, the address of a Work is released when it is submitted and again when it has run, and
// that of `unseen_` holds all that the host has seen.
#include "tests/cuda_sim/races.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <thread>

namespace cuda_sim {
namespace {

constexpr StreamId kHost = Actor().stream;
constexpr std::size_t kMinRangesToMerge = 1024;

thread_local const Task* host_function = nullptr;

void Print(const Work& work, Access access, const char* verb) {
  std::fprintf(stderr, "  %s on ", work.name);
  if (work.actor.stream == kHost) {
    std::fputs("the host", stderr);
  } else if (work.actor.legacy) {
    std::fprintf(stderr, "the legacy stream of device %d", work.actor.device);
  } else {
    std::fprintf(stderr, "stream %#" PRIxPTR " of device %d", work.actor.stream, work.actor.device);
  }
  if (verb == nullptr) verb = access.kind == Access::kRead ? "reads" : "writes";
  std::fprintf(stderr, " %s %zu bytes [%#" PRIxPTR ", %#" PRIxPTR ")\n", verb, access.range.size,
               access.range.begin, access.range.end());
}

void AcquirePredecessors(const Task& task) {
  tsan::Acquire(task.work.get());
  for (const auto& predecessor : task.predecessors) tsan::Acquire(predecessor.get());
}

// Grows `range` over `next` if that starts inside it or at its end.
bool Absorb(Range& range, Range next) {
  if (next.begin < range.begin || next.begin > range.end()) return false;
  range.size = std::max(range.end(), next.end()) - range.begin;
  return true;
}

}  // namespace

Task RaceChecker::Submit(const char* name, Actor actor, const Clock& after,
                         const std::vector<Access>& accesses) {
  Task task{std::make_shared<Work>(Work{name, actor, next_serial_++}), after, {}};
  for (const Access access : accesses) {
    if (KindOf(access.range) == MemoryKind::kPageable) continue;
    Check(submitted_, *task.work, after, access);
    submitted_.Add(task.work, access);
  }
  if (tsan::IsActive()) {
    for (const auto& [stream, serial] : after) {
      if (HostFollows(stream, serial)) continue;
      task.predecessors.push_back(*std::ranges::lower_bound(
          unseen_.at(stream), serial, {}, [](const auto& work) { return work->serial; }));
    }
    tsan::Reveal([&] { tsan::Release(task.work.get()); });
    fibers_.Run(kHost, [&] {
      tsan::Acquire(&unseen_);
      tsan::Release(task.work.get());
    });
  }
  unseen_[actor.stream].push_back(task.work);
  unfinished_.insert(task.work->serial);
  return task;
}

void RaceChecker::Footprint::Merge() {
  std::ranges::sort(ranges, {}, &Range::begin);
  merged = 0;
  for (const Range range : ranges) {
    if (merged == 0 || !Absorb(ranges[merged - 1], range)) ranges[merged++] = range;
  }
  ranges.erase(ranges.begin() + merged, ranges.end());
}

void RaceChecker::Touch(Range range, Access::Kind kind) {
  Footprint& footprint = touched_[kind];
  std::vector<Range>& ranges = footprint.ranges;
  if (range.size == 0 || (!ranges.empty() && Absorb(ranges.back(), range))) return;
  ranges.push_back(range);
  if (ranges.size() > 2 * footprint.merged + kMinRangesToMerge) footprint.Merge();
}

void RaceChecker::Finish(const Task& task) {
  std::vector<Access> on_host;
  for (const Access::Kind kind : {Access::kRead, Access::kWrite}) {
    touched_[kind].Merge();
    for (const Range range : touched_[kind].ranges) {
      const Access access{range, kind};
      const MemoryKind memory = KindOf(range);
      if (memory != MemoryKind::kDevice) on_host.push_back(access);
      if (memory == MemoryKind::kPageable) continue;
      Check(executed_, *task.work, task.after, access);
      executed_.Add(task.work, access);
    }
    touched_[kind] = {};
  }
  fibers_.Run(task.work->actor.stream, [&] {
    AcquirePredecessors(task);
    for (const Access access : on_host) tsan::Report(access);
    tsan::Release(task.work.get());
  });
  unfinished_.erase(task.work->serial);
}

void RaceChecker::CallHostFunction(const Task& task, const std::function<void()>& body) {
  const auto call = [&] {
    host_function = &task;
    AcquirePredecessors(task);
    body();
    tsan::Release(task.work.get());
    host_function = nullptr;
  };
  // Fibers would share one stack, on which TSan would see unordered host functions race.
  if (tsan::IsActive()) {
    std::thread(call).join();
  } else {
    call();
  }
}

bool RaceChecker::InHostFunction() { return host_function != nullptr; }

void RaceChecker::Observe(const Clock& clock) {
  const std::uint64_t now = next_serial_++;
  for (const auto& [stream, serial] : clock) {
    if (HostFollows(stream, serial)) continue;
    auto& queue = unseen_.at(stream);
    std::shared_ptr<Work> last;
    for (; !queue.empty() && queue.front()->serial <= serial; queue.pop_front()) {
      last = queue.front();
      last->seen = now;
    }
    if (queue.empty()) unseen_.erase(stream);
    fibers_.Run(kHost, [&] {
      tsan::Acquire(last.get());
      tsan::Release(&unseen_);
    });
  }
  tsan::Reveal([this] { tsan::Acquire(&unseen_); });
  Trim();
}

bool RaceChecker::HostFollows(StreamId stream, std::uint64_t serial) const {
  const auto queue = unseen_.find(stream);
  return queue == unseen_.end() || queue->second.front()->serial > serial;
}

void RaceChecker::HostAccess(const char* name, Access access) {
  if (access.range.size == 0 || KindOf(access.range) == MemoryKind::kPageable) return;
  if (host_function != nullptr) {
    Check(executed_, *host_function->work, host_function->after, access);
    executed_.Add(host_function->work, access);
    return;
  }
  const std::uint64_t now = next_serial_++;
  const auto work = std::make_shared<Work>(Work{name, Actor(), now, now});
  Check(submitted_, *work, {}, access);
  Check(executed_, *work, {}, access);
  executed_.Add(work, access);
  Trim();
}

void RaceChecker::HostCopy(const char* name, Access access) {
  HostAccess(name, access);
  tsan::Reveal([&] { tsan::Report(access); });
}

void RaceChecker::Free(const char* name, Range allocation) {
  const Work work{name, Actor(), next_serial_++};
  Check(submitted_, work, {}, {allocation, Access::kWrite}, "frees");
  Check(executed_, work, {}, {allocation, Access::kWrite}, "frees");
}

void RaceChecker::FreeOfLent(const char* name, Range allocation) {
  raced_ = true;
  std::fputs("cuda_sim: race: another process has yet to call cudaIpcCloseMemHandle\n", stderr);
  Print(Work{name, Actor(), next_serial_++}, {allocation, Access::kWrite}, "frees");
  on_race_();
}

MemoryKind RaceChecker::KindOf(Range range) const {
  return memory_.Find(reinterpret_cast<const void*>(range.begin)).kind;
}

void RaceChecker::Check(const History& history, const Work& work, const Clock& after, Access access,
                        const char* verb) {
  const History::Entry* other = raced_ ? nullptr : history.FindRace(work, after, access);
  if (other == nullptr) return;
  raced_ = true;
  std::fputs("cuda_sim: race: nothing orders these two; add an event or a wait\n", stderr);
  Print(*other->work, other->access, nullptr);
  Print(work, access, verb);
  on_race_();
}

// An access matters until all work that is still to be checked follows it.
void RaceChecker::Trim() {
  submitted_.Trim(next_serial_);
  executed_.Trim(unfinished_.empty() ? next_serial_ : *unfinished_.begin());
}

}  // namespace cuda_sim
