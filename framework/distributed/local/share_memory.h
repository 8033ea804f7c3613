// Memory that each of a machine's ranks makes, and all of them map. Both calls are collective, give
// the segments in rank order, and throw on every rank if one fails.
#pragma once

#include <cstddef>
#include <vector>

#include "framework/distributed/local/local_ranks.h"

namespace paddle_lite::distributed {

// Each rank makes a zeroed segment.
std::vector<SharedSegment> ShareSegments(LocalRanks& local, std::size_t bytes);

// Each rank has its memory file already.
std::vector<SharedSegment> MapAll(LocalRanks& local, int file, std::size_t bytes);

}  // namespace paddle_lite::distributed
