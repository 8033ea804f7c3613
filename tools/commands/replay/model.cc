#include "tools/commands/replay/model.h"

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <utility>

#include "memory/pool/pool.h"
#include "platform/error.h"

namespace paddle_lite::tools {
namespace {

using Note = FunctionRef<void(Verb verb, Region region)>;

constexpr std::size_t kFitsInARow = 6;

// When the work on a freed block is over.
enum class FreeTiming { kBeforeTheFree, kWhenPolled, kWhenWaitedFor };

// What moves a device's blocks, but differs from run to run and is in no recording.
struct StreamConditions {
  FreeTiming pace;
  bool addresses_rise;
};

bool MapsPages(Place place) {
  return is_cpu_place(place) || (is_gpu_place(place) && FlagText(Flag::kGpuBackend) != "malloc");
}

// A limit fits only if it does under each. The order of addresses matters only among chunks.
std::span<const StreamConditions> ConditionsOn(Place place) {
  static constexpr std::array kAll = {StreamConditions{FreeTiming::kWhenPolled, true},
                                      StreamConditions{FreeTiming::kWhenPolled, false},
                                      StreamConditions{FreeTiming::kWhenWaitedFor, false},
                                      StreamConditions{FreeTiming::kBeforeTheFree, false}};
  if (!is_gpu_place(place)) return std::span(kAll).last(1);
  return std::span(kAll).last(MapsPages(place) ? 3 : 4);
}

class ModelStream final : public Timeline {
 public:
  explicit ModelStream(FreeTiming pace) : Timeline(cuda::StreamRef{}, 0), pace_(pace) {}

  bool IsDone(Ticket ticket) override {
    if (pace_ == FreeTiming::kWhenPolled && ticket > completed()) CompleteAll();
    return ticket <= completed();
  }
  bool CanPoll(Ticket /*ticket*/) override { return false; }
  void Wait(Ticket /*ticket*/) override { CompleteAll(); }

 private:
  const FreeTiming pace_;
};

// Addresses with nothing behind them, each used once.
class ModelAddresses {
 public:
  explicit ModelAddresses(bool rising) : rising_(rising) {}

  std::byte* Take(std::size_t bytes) {
    const std::size_t span = RoundUp(bytes, kHugePage);
    if (span > high_ - low_) return nullptr;
    return reinterpret_cast<std::byte*>(rising_ ? std::exchange(low_, low_ + span) : high_ -= span);
  }

 private:
  const bool rising_;  // Linux maps downwards.
  std::uintptr_t low_ = kGiB;
  std::uintptr_t high_ = std::uintptr_t{1} << 62;
};

class ModelChunks final : public memory::SystemAllocator {
 public:
  ModelChunks(Place place, ModelAddresses& addresses) : place_(place), addresses_(addresses) {}

  std::byte* Allocate(std::size_t bytes) override { return addresses_.Take(bytes); }
  void Free(Region /*region*/) noexcept override {}
  std::size_t granule() const override {
    return is_gpu_place(place_) ? memory::kDeviceGranule : SystemAllocator::granule();
  }

 private:
  const Place place_;
  ModelAddresses& addresses_;
};

class ModelPages final : public memory::PageSource {
 public:
  ModelPages(Place place, ModelAddresses& addresses) : place_(place), addresses_(addresses) {}

  std::byte* Reserve(std::size_t bytes) override { return addresses_.Take(bytes); }
  bool Map(Region /*region*/) override { return true; }
  bool Unmap(Region /*region*/) noexcept override { return true; }
  void Release(Region /*range*/) noexcept override {}
  std::size_t granule() const override { return is_gpu_place(place_) ? kHugePage : PageSize(); }

 private:
  const Place place_;
  ModelAddresses& addresses_;
};

class ModelObserver final : public memory::PoolObserver {
 public:
  explicit ModelObserver(Note note) : note_(note) {}

  void Reserved(Region region, bool in_range) noexcept override {
    note_(in_range ? Verb::kExtend : Verb::kReserve, region);
  }
  void Returned(Region region) noexcept override { note_(Verb::kReturn, region); }

 private:
  const Note note_;
};

memory::PoolOptions ModelOptions(Place place, const memory::Limit& limit, ModelAddresses& addresses,
                                 Note note) {
  memory::PoolOptions options = {
      .place = place, .limit = limit, .observer = std::make_unique<ModelObserver>(note)};
  if (MapsPages(place)) options.pages = std::make_unique<ModelPages>(place, addresses);
  if (!is_cpu_place(place)) options.chunks = std::make_shared<ModelChunks>(place, addresses);
  return options;
}

// Keeps a model's blocks out of this thread's caches for the real pools.
class OwnCaches {
 public:
  OwnCaches() : outer_(std::exchange(memory::this_thread_caches, &table_)) {}
  ~OwnCaches() {
    memory::this_thread_caches = outer_;
    for (const memory::ThreadCache* cache : table_) delete cache;
  }

 private:
  memory::CacheTable table_ = {};
  memory::CacheTable* outer_;
};

// Returns whether every request fitted, and describes the run in `result` unless that is null.
bool Run(const History& history, const memory::Limit& limit, StreamConditions conditions,
         History* result) {
  const Event* now = &history.events.front();
  const auto note = [&](Verb verb, Region region) {
    if (result == nullptr) return;
    Event& event = result->events.emplace_back(*now);
    event.verb = verb;
    event.address = Address(region.ptr);
    event.size = region.size;
    if (now->verb == Verb::kFail) event.slot = history.slots;
  };
  const OwnCaches caches;
  const auto stream = conditions.pace == FreeTiming::kBeforeTheFree
                          ? nullptr
                          : std::make_shared<ModelStream>(conditions.pace);
  ModelAddresses addresses(conditions.addresses_rise);
  memory::Pool pool(ModelOptions(history.place, limit, addresses, note));
  std::vector<memory::Block*> blocks(history.slots + 1);
  const auto allocate = [&](std::uint32_t slot, memory::AllocEffort effort) {
    memory::Request request = {.bytes = now->bytes, .stream = stream.get(), .effort = effort};
    memory::Block* block = now->bytes == 0 ? nullptr : pool.Allocate(request);
    if (block != nullptr) note(Verb::kAlloc, {block->ptr, block->size});
    blocks[slot] = block;
  };
  const auto free = [&](std::uint32_t slot) {
    memory::Block* block = std::exchange(blocks[slot], nullptr);
    if (block == nullptr) return;
    note(Verb::kFree, {block->ptr, block->size});
    if (stream != nullptr) block->uses.push_back({stream, kOpenTicket});
    pool.Free(block);
  };
  note(Verb::kLimit, {nullptr, limit.bytes});
  try {
    for (const Event& event : history.events) {
      now = &event;
      if (event.verb == Verb::kAlloc) allocate(event.slot, memory::AllocEffort::kInsist);
      if (event.verb == Verb::kSpare) allocate(event.slot, memory::AllocEffort::kTry);
      if (event.verb == Verb::kFree) free(event.slot);
      if (event.verb == Verb::kRelease) pool.Release();
      if (event.verb != Verb::kFail) continue;
      allocate(history.slots, memory::AllocEffort::kInsist);
      free(history.slots);
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    note(Verb::kFail, {});
    if (result != nullptr) result->last_failure = error.what();
    return false;
  }
  return true;
}

// Null if `limit` fits.
const StreamConditions* FindFailure(const History& history, const memory::Limit& limit) {
  for (const StreamConditions& conditions : ConditionsOn(history.place)) {
    if (!Run(history, limit, conditions, nullptr)) return &conditions;
  }
  return nullptr;
}

// The most that the requests, spare ones aside, ask for at once.
std::size_t PeakNeed(const History& history) {
  std::vector<std::size_t> needs(history.slots);
  std::size_t need = 0;
  std::size_t peak = 0;
  for (const Event& event : history.events) {
    if (event.verb == Verb::kAlloc) need += needs[event.slot] = event.bytes;
    if (event.verb == Verb::kFree) need -= std::exchange(needs[event.slot], 0);
    const std::size_t refused = event.verb == Verb::kFail ? event.bytes : 0;
    peak = std::max(peak, need + std::min(refused, SIZE_MAX - need));
  }
  return peak;
}

}  // namespace

History RequestsOf(const Trace& trace, Place place) {
  History history = {.place = place, .slots = trace.slots};
  for (const TraceEvent& event : trace.events) {
    history.events.push_back({.verb = event.allocates ? Verb::kAlloc : Verb::kFree,
                              .line = static_cast<std::uint32_t>(event.line),
                              .slot = event.slot,
                              .bytes = event.bytes});
  }
  return history;
}

History Replay(const History& history, const memory::Limit& limit) {
  History result = {.place = history.place, .slots = history.slots + 1};
  const StreamConditions* failing = FindFailure(history, limit);
  Run(history, limit, failing != nullptr ? *failing : ConditionsOn(history.place)[0], &result);
  return result;
}

std::optional<std::size_t> SmallestLimit(const History& history, std::size_t suspect) {
  const auto fits = [&](std::size_t mb) {
    return FindFailure(history, {mb * kMiB, ""}) == nullptr;
  };
  std::size_t too_small = (std::max<std::size_t>(PeakNeed(history), 1) - 1) / kMiB;
  if (suspect / kMiB > too_small && !fits(suspect / kMiB)) too_small = suspect / kMiB;
  while (too_small < kLargestLimitMb) {
    // A larger limit can fail where a smaller one fits, and users add a margin. So climb until
    // several in a row fit.
    const std::size_t step = 1 + too_small / 100;
    std::size_t fitting = 0;
    while (fitting < kFitsInARow && fits(too_small + (fitting + 1) * step)) ++fitting;
    if (fitting < kFitsInARow) {
      too_small += (fitting + 1) * step;
      continue;
    }
    std::size_t enough = too_small + step;
    while (enough - too_small > 1) {
      const std::size_t middle = (too_small + enough) / 2;
      if (fits(middle)) {
        enough = middle;
      } else {
        too_small = middle;
      }
    }
    if (enough <= kLargestLimitMb) return enough * kMiB;
  }
  return std::nullopt;
}

}  // namespace paddle_lite::tools
