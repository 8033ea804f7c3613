#include "memory/pool/pending_frees.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace paddle_lite::memory {

void PendingFrees::Poll(FunctionRef<bool(Block*)> take) {
  for (Block* added = added_.TakeAll(); added != nullptr;) {
    Block* block = std::exchange(added, added->link);
    block->link = std::exchange(unfiled_, block);
  }
  OfferUnfiled(take);
  for (auto wait = waits_.begin(); wait != waits_.end();) {
    const auto [timeline, ticket, block] = *wait;
    if (timeline->IsDone(ticket)) {
      Unfile(block);
      wait = waits_.lower_bound({timeline, ticket, block});
    } else {
      wait = waits_.upper_bound({timeline, kOpenTicket, nullptr});  // Its later ones are not done.
    }
  }
  OfferUnfiled(take);
}

void PendingFrees::Unfile(Block* block) {
  for (const StreamPoint& use : block->uses) waits_.erase({use.timeline.get(), use.ticket, block});
  block->link = std::exchange(unfiled_, block);
}

void PendingFrees::OfferUnfiled(FunctionRef<bool(Block*)> take) {
  while (unfiled_ != nullptr) {
    Block* block = unfiled_;
    Block* next = block->link;
    std::erase_if(block->uses, [](const StreamPoint& use) { return use.KnownDone(); });
    if (!take(block)) {
      std::set<Wait> waits;
      for (const StreamPoint& use : block->uses)
        waits.emplace(use.timeline.get(), use.ticket, block);
      waits_.merge(waits);
    }
    unfiled_ = next;
  }
}

void PendingFrees::ForEach(FunctionRef<void(const Block*)> visit) const {
  for (const Block* list : {added_.top(), unfiled_}) {
    for (const Block* block = list; block != nullptr; block = block->link) visit(block);
  }
  for (const auto& [timeline, ticket, block] : waits_) visit(block);
}

void PendingFrees::AppendOutstanding(std::vector<StreamPoint>& points) const {
  for (const auto& [timeline, ticket, block] : waits_) {
    for (const StreamPoint& use : block->uses) {
      if (use.timeline.get() == timeline) points.push_back(use);
    }
  }
}

void WaitForAny(const std::vector<StreamPoint>& points) {
  // CUDA cannot wait for the first of several streams, and any one of them may be held up.
  std::vector<StreamPoint> earliest;
  for (const StreamPoint& point : points) {
    const auto same = std::find_if(earliest.begin(), earliest.end(), [&](const StreamPoint& other) {
      return other.timeline == point.timeline;
    });
    if (same == earliest.end()) {
      earliest.push_back(point);
    } else {
      same->ticket = std::min(same->ticket, point.ticket);
    }
  }
  const auto can_poll = [](const StreamPoint& point) {
    return point.timeline->CanPoll(point.ticket);
  };
  while (earliest.size() > 1 && std::any_of(earliest.begin(), earliest.end(), can_poll)) {
    for (const StreamPoint& point : earliest) {
      if (point.IsDone()) return;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  earliest.front().Wait();
}

}  // namespace paddle_lite::memory
