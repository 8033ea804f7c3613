#include "memory/arena.h"

#include <utility>
#include <vector>

#include "memory/allocation.h"
#include "memory/pool/arena_choice.h"
#include "memory/pool/pool_registry.h"
#include "memory/transfer/copy_table.h"
#include "platform/error.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// A sleeping device arena's live bytes: its runs, one after another.
struct SavedContents {
  std::vector<Region> runs;
  Allocation bytes;
};

namespace {

using State = SleepGate::State;

// Puts the state back unless it is finished.
class StateChange {
 public:
  StateChange(SleepGate& gate, Place place) : gate_(gate), state_(gate.BeginChange(place)) {}
  ~StateChange() { gate_.EndChange(state_); }
  StateChange(const StateChange&) = delete;
  StateChange& operator=(const StateChange&) = delete;

  State before() const { return state_; }
  void Finish(State state) { state_ = state; }

 private:
  SleepGate& gate_;
  State state_;
};

// Nothing tracks the memory that `queue` uses, so its work is over even if this throws.
void RunAndWait(const Stream& stream, FunctionRef<void()> queue) {
  try {
    const Queueing queueing(*TimelineOf(stream));
    queue();
  } catch (...) {
    WaitForStream(stream);
    throw;
  }
  WaitForStream(stream);
}

Allocation PinnedRoom(std::size_t bytes) {
  const OutsideArenas outside;
  return Alloc(CUDAPinnedPlace(), bytes);
}

std::shared_ptr<const SavedContents> Save(Place place, std::vector<Region> runs) {
  if (runs.empty()) return nullptr;
  const std::size_t total = TotalOf(runs);
  std::shared_ptr<const SavedContents> saved;
  try {
    saved =
        std::make_shared<const SavedContents>(SavedContents{std::move(runs), PinnedRoom(total)});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    FailBecause(error, "The arena on ", place, " stays awake: its ", FormatBytes(total),
                " have to wait in pinned memory, unless they are discarded. ", error.what());
  }
  const Stream& stream = DefaultStream(place);
  RunAndWait(stream, [&] {
    auto* to = static_cast<std::byte*>(saved->bytes.ptr());
    for (const Region run : saved->runs) {
      QueueTransfer({CUDAPinnedPlace(), to, place, run.ptr, run.size}, stream);
      to += run.size;
    }
  });
  return saved;
}

// Blocks can only have been freed since, so each of `runs` lies in one that was saved.
void Restore(Place place, const std::vector<Region>& runs, const SavedContents& saved) {
  const auto* from = static_cast<const std::byte*>(saved.bytes.ptr());
  auto around = saved.runs.begin();
  for (const Region run : runs) {
    for (; !around->Covers(run); ++around) from += around->size;
    QueueTransfer({place, run.ptr, CUDAPinnedPlace(), from + (run.ptr - around->ptr), run.size},
                  DefaultStream(place));
  }
}

void FillAgain(Place place, const std::vector<Region>& runs, const SavedContents* saved) {
  const Stream& stream = DefaultStream(place);
  RunAndWait(stream, [&] {
    if (saved != nullptr) return Restore(place, runs, *saved);
    for (const Region run : runs)
      cuda::QueueMemset(TimelineOf(stream)->stream(), run.ptr, 0, run.size);
  });
}

}  // namespace

Arena::Arena(Place place) : handle_(std::make_shared<ArenaHandle>(place)) {
  handle_->arena.handle = handle_;
}

Place Arena::place() const { return handle_->place; }

bool Arena::asleep() const { return !handle_->arena.gate().awake(); }

void Arena::Sleep(const SleepOptions& options) const {
  PoolArena& arena = handle_->arena;
  Pool& pool = PoolOf(place());
  const bool on_device = is_gpu_place(place());
  const bool unmaps = on_device || options.discard;
  RefuseWhileCapturing("An arena's Sleep");
  if (unmaps) pool.RequirePages(on_device ? "An arena cannot sleep" : "An arena cannot discard");
  if (on_device) CheckCanQueue(*TimelineOf(DefaultStream(place())));
  const nvtx::Range range("Sleep");
  StateChange change(arena.gate(), place());
  if (change.before() == State::kAsleep && !options.discard) return;

  // Raw pointers, graphs and other frameworks leave no trace of their work.
  if (unmaps) BetweenCaptures([] { cuda::SynchronizeDevicesInUse(); });
  std::vector<Region> runs = pool.SettleArena(arena);
  if (unmaps) {
    arena.SetSaved(options.discard ? nullptr : Save(place(), std::move(runs)));
    pool.UnmapArena(arena);
    if (options.discard) ++arena.discards;
  } else {
    pool.ReleaseIdleOf(arena);
  }
  change.Finish(State::kAsleep);
}

void Arena::Wake() const {
  PoolArena& arena = handle_->arena;
  Pool& pool = PoolOf(place());
  if (arena.gate().awake()) return;
  RefuseWhileCapturing("An arena's Wake");
  const bool on_device = is_gpu_place(place());
  if (on_device) CheckCanQueue(*TimelineOf(DefaultStream(place())));
  const nvtx::Range range("Wake");
  StateChange change(arena.gate(), place());
  if (arena.unmapped()) {
    // Taken first: the free of the last block drops them.
    const std::shared_ptr<const SavedContents> saved = arena.saved();
    const std::vector<Region> runs = pool.SettleArena(arena);
    try {
      pool.MapArena(arena, runs);
    } catch (const Error& error) {
      FailBecause(error, "The arena on ", place(), " stays asleep. ", error.what());
    }
    try {
      // The CPU's pages start as zeros.
      if (on_device) FillAgain(place(), runs, saved.get());
    } catch (...) {
      pool.UnmapArena(arena);
      throw;
    }
    arena.SetSaved(nullptr);
  }
  change.Finish(State::kAwake);
}

}  // namespace paddle_lite::memory
