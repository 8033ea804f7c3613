#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "framework/tensor/internal.h"

namespace paddle_lite::distributed {

// The symmetric allocations that a group keeps under SymmetricOptions::alloc_id.
class AllocationsById {
 public:
  // The storage of `id`, made at first use. Throws if it differs from what is asked, or is in use.
  std::shared_ptr<Storage> Get(std::uint64_t id, Place place, std::size_t bytes);

 private:
  std::map<std::uint64_t, std::shared_ptr<Storage>> by_id_;
};

}  // namespace paddle_lite::distributed
