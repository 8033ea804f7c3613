#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "framework/tensor/tensor.h"

namespace paddle_lite::saving {

// The memory in which tensors keep their values while a save writes them: a block of the CPU's pool
// for the host's, and a pinned one for the devices'.
class Snapshot {
 public:
  // Dense copies of tensors that have elements, in place of the last ones. A device's are only
  // queued. Nothing if a pool has no room, or if it would have to grow by more than `available`
  // bytes.
  std::optional<std::vector<Tensor>> Take(std::span<const Tensor> tensors, std::size_t available);
  void Clear();

 private:
  bool Reserve(std::size_t host_bytes, std::size_t pinned_bytes, std::size_t available);

  // Bytes, and without memory until they are needed.
  Tensor host_;
  Tensor pinned_;
  std::map<int, Stream> streams_;  // By device.
};

}  // namespace paddle_lite::saving
