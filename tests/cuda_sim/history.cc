#include "tests/cuda_sim/history.h"

namespace cuda_sim {
namespace {

bool Precedes(const Work& earlier, const Work& work, const Clock& after) {
  if (earlier.actor.stream == work.actor.stream || earlier.seen < work.serial) return true;
  const auto at = after.find(earlier.actor.stream);
  return at != after.end() && at->second >= earlier.serial;
}

}  // namespace

const History::Entry* History::FindRace(const Work& work, const Clock& after, Access access) const {
  for (const auto& [stream, history] : histories_) {
    if (Precedes(*history.last, work, after)) continue;
    for (const Access::Kind kind : {Access::kWrite, Access::kRead}) {
      if (kind == Access::kRead && access.kind == Access::kRead) continue;
      const Spans& spans = history.spans[kind];
      for (auto at = spans.upper_bound(access.range.begin);
           at != spans.end() && at->second.begin < access.range.end(); ++at) {
        if (!Precedes(*at->second.entry.work, work, after)) return &at->second.entry;
      }
    }
  }
  return nullptr;
}

void History::Add(const std::shared_ptr<const Work>& work, Access access) {
  ActorHistory& history = histories_[work->actor.stream];
  history.last = work;
  Spans& spans = history.spans[access.kind];
  const Range range = access.range;
  auto at = spans.upper_bound(range.begin);
  if (at != spans.end() && at->second.begin < range.begin) {
    spans.emplace_hint(at, range.begin, at->second);
  }
  while (at != spans.end() && at->first <= range.end()) at = spans.erase(at);
  if (at != spans.end() && at->second.begin < range.end()) at->second.begin = range.end();
  spans.emplace_hint(at, range.end(), Span{range.begin, {work, access}});
}

void History::Trim(std::uint64_t horizon) {
  std::erase_if(histories_,
                [=](const auto& history) { return history.second.last->seen < horizon; });
  for (auto& [stream, history] : histories_) {
    if (history.spans[0].size() + history.spans[1].size() <= history.sweep_size) continue;
    history.sweep_size = 0;
    for (Spans& spans : history.spans) {
      std::erase_if(spans, [=](const auto& at) { return at.second.entry.work->seen < horizon; });
      history.sweep_size += 2 * spans.size();
    }
  }
}

}  // namespace cuda_sim
