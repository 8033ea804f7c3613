#ifndef PADDLE_LITE_TESTS_CUDA_SIM_HISTORY_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_HISTORY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "tests/cuda_sim/memory.h"

namespace cuda_sim {

using StreamId = std::uintptr_t;

// A point in the order of work: for each stream, the serial number of the last operation that
// comes before it. A clock is transitive: it includes whatever those operations wait for. It may
// omit what the host has already waited for, since all work queued from then on follows that.
using Clock = std::map<StreamId, std::uint64_t>;

struct Access {
  enum Kind { kRead, kWrite };

  Range range;
  Kind kind;
};

// A stream or, by default, the host.
struct Actor {
  StreamId stream = 0;
  int device = 0;
  bool legacy = false;
};

// One operation or host access. One counter numbers these and the host's waits.
struct Work {
  const char* name;
  Actor actor;
  std::uint64_t serial;
  std::uint64_t seen = UINT64_MAX;  // When the host came to follow it.
};

// For each stream and byte, the last read and the last write. That is enough to find every race,
// because whatever follows an access also follows the earlier ones of its stream.
class History {
 public:
  struct Entry {
    std::shared_ptr<const Work> work;
    Access access;
  };

  // An access that conflicts with `access` by `work`, which follows `after`; or null. The work must
  // not precede any that was added.
  const Entry* FindRace(const Work& work, const Clock& after, Access access) const;

  void Add(const std::shared_ptr<const Work>& work, Access access);

  // Drops, in amortised constant time, accesses that the host had seen by the time `horizon`.
  void Trim(std::uint64_t horizon);

 private:
  struct Span {
    std::uintptr_t begin;
    Entry entry;
  };
  using Spans = std::map<std::uintptr_t, Span>;  // Disjoint, by end address.

  struct ActorHistory {
    std::shared_ptr<const Work> last;
    std::array<Spans, 2> spans;  // By kind of access.
    std::size_t sweep_size = 0;
  };

  std::map<StreamId, ActorHistory> histories_;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_HISTORY_H_
