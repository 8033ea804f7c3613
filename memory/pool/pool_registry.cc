#include "memory/pool/pool_registry.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "memory/pool/idle_thread.h"
#include "memory/recording/recorder.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

template <typename Visit>
void ForEachPool(const Visit& visit) {
  for (const std::atomic<Pool*>& pool : pools) {
    if (pool != nullptr) visit(*pool.load());
  }
}

// A limit from SetLimit that a flag has replaced, for a gflags::FlagSaver to bring back.
struct ReplacedLimit {
  std::size_t bytes;
  std::int64_t flag_version;  // The last under which it held. See Note [Flag mirror].
};
constinit std::array<std::optional<ReplacedLimit>, kPoolSlots> replaced = {};

Limit LimitAfterFlagChange(Place place, const Limit& before) {
  std::optional<ReplacedLimit>& by_call = replaced[SlotOf(place)];
  if (FlagsWereRestored()) {
    if (by_call && flag_versions.mirrored <= by_call->flag_version)
      return {by_call->bytes, kSetByCall};
  } else if (before.origin == kSetByCall) {
    by_call = {before.bytes, flag_versions.applied};
  }
  return LimitFromFlags(place, ThisMachine());
}

// Every pool of the kind takes its new limit, or none does.
void ApplyLimits(PlaceKind kind) {
  std::vector<std::pair<Pool*, Limit>> changed;
  try {
    ForEachPool([&](Pool& pool) {
      if (pool.place().kind() != kind) return;
      Limit before = pool.limit();
      pool.SetLimit(LimitAfterFlagChange(pool.place(), before));
      changed.emplace_back(&pool, std::move(before));
    });
  } catch (...) {
    for (auto& [pool, before] : changed) pool->SetLimit(std::move(before));
    throw;
  }
}

void ApplyDebugFlags(Pool& pool) {
  pool.SetDebugModes({.direct = FlagValue(Flag::kUseSystemAllocator) != 0,
                      .fill = FlagValue(Flag::kInitAllocatedMem) != 0});
}

// Every device changes, or none does.
void ApplyGpuBackend() {
  const bool off = FlagText(Flag::kGpuBackend) == "malloc";
  std::vector<Pool*> changed;
  try {
    ForEachPool([&](Pool& pool) {
      if (is_gpu_place(pool.place()) && pool.TurnPagesOff(off)) changed.push_back(&pool);
    });
  } catch (...) {
    for (Pool* pool : changed) pool->TurnPagesOff(!off);
    throw;
  }
}

void OnFlagSet(Flag flag) {
  if (flag == Flag::kGpuBackend) ApplyGpuBackend();
  if (flag == Flag::kCpuFraction) ApplyLimits(PlaceKind::kCPU);
  if (flag == Flag::kGpuLimitMb) ApplyLimits(PlaceKind::kCUDA);
  if (flag == Flag::kPinnedLimitMb ||
      (flag == Flag::kPinnedFraction && FlagValue(Flag::kPinnedLimitMb) == 0)) {
    ApplyLimits(PlaceKind::kCUDAPinned);
  }
  if (flag == Flag::kMemoryTraceFile) recorder::ApplyFlag();
  if (flag == Flag::kUseSystemAllocator || flag == Flag::kInitAllocatedMem ||
      flag == Flag::kMemoryTraceFile) {
    ForEachPool(ApplyDebugFlags);
  }
}

constexpr ForkHooks kForkHooks = {
    [] {
      ForEachPool([](Pool& pool) { pool.BeforeFork(); });
      recorder::BeforeFork();
    },
    [](bool in_child) {
      recorder::AfterFork(in_child);
      ForEachPool([&](Pool& pool) { pool.AfterFork(in_child); });
    },
};

const Timeline* ContextStreamOf(Place place) { return TimelineOf(DefaultStream(place)).get(); }

std::size_t GpuFractionOf(Place place) {
  const double fraction = FlagValue(Flag::kGpuFraction);
  if (fraction == 0) return 0;
  return static_cast<std::size_t>(fraction * static_cast<double>(cuda::FreeMemory(place.device())));
}

PoolOptions OptionsFor(Place place) {
  PoolOptions options = {.place = place,
                         .limit = LimitFromFlags(place, ThisMachine()),
                         .observer = MakeDebugObserver(place)};
  if (is_gpu_place(place)) {
    options.pages = MakeDevicePages(place.device());
    options.unpooled = options.chunks = MakeCudaAllocator(place.device());
    options.context_stream = ContextStreamOf;
    options.first_growth = GpuFractionOf;
    return options;
  }
  options.watch_for_idle = WatchForIdleMemory;
  if (is_cpu_place(place)) {
    options.pages = MakeCpuPages();
    options.unpooled = MakeHeapAllocator();
  } else {
    options.unpooled = options.chunks = MakePinnedAllocator();
  }
  return options;
}

}  // namespace

constinit std::array<std::atomic<Pool*>, kPoolSlots> pools = {};

Limit LimitOf(Place place) { return PoolOf(place).limit(); }

void ApplyLimit(Place place, Limit limit) { PoolOf(place).SetLimit(std::move(limit)); }

void ShareMachine(int ranks, int own_cores) {
  constexpr Place kPinned = CUDAPinnedPlace();
  const std::lock_guard lock(ProcessMutex(ProcessLock::kConfig));
  const MachineResources before = ThisMachine();
  NoteLocalRanks(ranks, own_cores);
  Pool* pool = pools[SlotOf(kPinned)];
  if (pool == nullptr || ThisMachine().local_ranks == before.local_ranks) return;
  if (!pool->limit().origin.starts_with(LimitFromFlags(kPinned, before).origin)) return;
  const Limit share = LimitFromFlags(kPinned, ThisMachine());
  for (Limit limit = share;;) {
    try {
      return pool->SetLimit(limit);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kPreconditionNotMet) throw;
      limit = {std::max(share.bytes, pool->GetStats().reserved),
               share.origin + ", raised to what was held when the ranks met"};
    }
  }
}

Pool& MakePool(Place place) {
  if (is_gpu_place(place)) cuda::RequireDevice(place.device());
  const std::lock_guard lock(ProcessMutex(ProcessLock::kConfig));
  std::atomic<Pool*>& pool = pools[SlotOf(place)];
  if (pool == nullptr) {
    SetFlagListener(OnFlagSet);
    SetForkHooks(&kForkHooks);
    recorder::ApplyFlag();
    auto made = std::make_unique<Pool>(OptionsFor(place));
    ApplyDebugFlags(*made);
    if (is_gpu_place(place)) made->TurnPagesOff(FlagText(Flag::kGpuBackend) == "malloc");
    pool = made.release();
  }
  return *pool;
}

}  // namespace paddle_lite::memory
