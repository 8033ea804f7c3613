// Where a cache's weights lie.
//
// They have an arena of the place's pool to themselves, which gives back its idle pages before it
// would outgrow the budget. So holes cost nothing, and any weights fit whose bytes do. A weight
// takes the memory of an evicted one with no system call and, on a device, with no wait on the
// host: the copy stream waits for all use of the old one, and writes the new one.
#pragma once

#include <cstddef>
#include <optional>

#include "framework/offload/weights/weight_list.h"
#include "memory/arena.h"
#include "platform/stream.h"

namespace paddle_lite::offload {

// One thread at a time may use it.
class WeightMemory {
 public:
  WeightMemory(const io::Checkpoint& checkpoint, const Stream& stream, std::size_t budget,
               bool map);
  WeightMemory(const WeightMemory&) = delete;
  WeightMemory& operator=(const WeightMemory&) = delete;
  // Gives the system what no tensor holds.
  ~WeightMemory();

  // Whether the weight's tensor is the file's own pages.
  bool IsMapped(const Weight& weight) const;

  // A tensor to be filled on the stream, or a mapped one. For a weight that nobody needs yet it may
  // give nothing, rather than have the pool make room.
  std::optional<Tensor> Take(const Weight& weight, bool is_needed);
  // Drops the last reference to such a tensor, or to a pinned copy.
  void GiveBack(Tensor&& given);

 private:
  Tensor Map(const Weight& weight);
  std::size_t MostInArena() const;

  const io::Checkpoint& checkpoint_;
  const Stream stream_;
  const std::size_t budget_;
  const bool map_;
  const memory::Arena arena_;
  std::size_t mapped_bytes_ = 0;
};

// For a copy of the weight, if the pinned pool has room.
std::optional<Tensor> TryPinEmpty(const Weight& weight);

}  // namespace paddle_lite::offload
