// What happened in one pool, as recorded or as replayed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "platform/place.h"

namespace paddle_lite::tools {

// docs/recording.md says what each means.
enum class Verb : std::uint8_t {
  kAlloc,
  kSpare,
  kFree,
  kFail,
  kReserve,
  kExtend,
  kReturn,
  kRelease,
  kLimit
};

struct Event {
  Verb verb = Verb::kAlloc;
  std::uint32_t line = 0;
  std::uint32_t slot = 0;   // Stands for a block: no two live ones share it.
  std::uint32_t label = 0;  // In Recording::labels.
  std::uint64_t microseconds = 0;
  std::uint64_t address = 0;
  std::size_t size = 0;   // Of the block or the chunk, or the limit.
  std::size_t bytes = 0;  // As asked for.

  bool allocates() const { return verb == Verb::kAlloc || verb == Verb::kSpare; }
  bool reserves() const { return verb == Verb::kReserve || verb == Verb::kExtend; }
};

struct History {
  Place place;
  // Each free follows its allocation, and repeats its fields.
  std::deque<Event> events = {};
  std::uint32_t slots = 0;
  std::string last_failure = {};  // The error's message.
};

// A pool's figures between two events.
struct PoolFigures {
  std::size_t live = 0;  // In the bytes asked for.
  std::size_t allocated = 0;
  std::size_t reserved = 0;
  std::size_t limit = 0;

  void Apply(const Event& event) {
    if (event.allocates()) live += event.bytes, allocated += event.size;
    if (event.verb == Verb::kFree) live -= event.bytes, allocated -= event.size;
    if (event.reserves()) reserved += event.size;
    if (event.verb == Verb::kReturn) reserved -= event.size;
    if (event.verb == Verb::kLimit) limit = event.size;
  }
};

}  // namespace paddle_lite::tools
