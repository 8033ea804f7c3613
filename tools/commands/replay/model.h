// Replays that need neither the memory nor the device: the library's own pool runs over made-up
// addresses, in one thread. A device's is run several times, with one stream at different paces.
#pragma once

#include <optional>

#include "memory/internal.h"
#include "tools/commands/replay/history.h"
#include "tools/commands/replay/trace.h"

namespace paddle_lite::tools {

// The most that a flag can set.
inline constexpr std::size_t kLargestLimitMb = std::size_t{1} << 30;

// A plain trace as the requests made of `place`.
History RequestsOf(const Trace& trace, Place place);

// What the requests in `history` would do under `limit`, up to the first that fails. One that
// failed in `history` is made too, and freed at once. Of several runs, it is one that fails, if
// any.
History Replay(const History& history, const memory::Limit& limit);

// A limit, in whole MiB, at which Replay has no failure while it has one at 1 MiB less. Samples of
// the next 5% fit too, and so does `suspect`, a limit that the user has seen, unless that is lower.
// Empty if the requests are beyond any limit.
std::optional<std::size_t> SmallestLimit(const History& history, std::size_t suspect);

}  // namespace paddle_lite::tools
