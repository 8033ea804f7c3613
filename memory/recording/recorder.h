// Writes what the pools do to the file that --memory_trace_file names. Thread-safe.
//
// Note [Recording order]: memory is noted after it is obtained and before it is given up, so the
// file never shows two owners of an address. The recorder's lock is taken after a pool's slow
// mutex, and never under its spin lock. If the file fails, recording stops with a warning and the
// job goes on.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "memory/pool/limit.h"
#include "platform/internal.h"

namespace paddle_lite::memory::recorder {

// Starts, moves or stops the recording. Throws, changing nothing, if the file cannot be used.
void ApplyFlag();
bool IsOn();

// What a pool holds when it enters the recording.
struct PoolSnapshot {
  Limit limit;
  std::vector<Region> chunks;
  std::vector<Region> pages;
  std::vector<Region> blocks;
};

// A place's events are dropped until the present file has its snapshot.
bool Knows(Place place);
void NoteSnapshot(Place place, FunctionRef<PoolSnapshot()> take_snapshot) noexcept;

// `spare` is a block that the caller could have done without.
void Allocated(Place place, Region block, std::size_t bytes, bool spare) noexcept;
void Freed(Place place, const std::byte* block) noexcept;
void Failed(Place place, std::size_t bytes, std::string_view message) noexcept;
// `extends` for pages, which join those beside them.
void Reserved(Place place, Region chunk, bool extends) noexcept;
void Returned(Place place, Region region) noexcept;
// The application called Release.
void Released(Place place) noexcept;
void Limited(Place place, const Limit& limit) noexcept;

void BeforeFork();
void AfterFork(bool in_child);

}  // namespace paddle_lite::memory::recorder
