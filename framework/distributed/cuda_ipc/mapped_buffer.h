#pragma once

#include <cstddef>
#include <memory>

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// A SharedMapping whose end follows Note [Frees and ranks]. Null stays null.
std::shared_ptr<cuda::SharedMapping> FreedWhenSafe(std::unique_ptr<cuda::SharedMapping> mapping);

// Whether a new symmetric buffer on `device` is to be a SharedMapping, and not a SharedBlock.
bool ShouldMapBuffer(int device);

// Null if the device has no room.
std::shared_ptr<cuda::SharedMapping> TryMapBuffer(int device, std::size_t bytes);

// Maps the buffer that another rank has exported, and gives `bytes` of it from `offset` on.
std::shared_ptr<Storage> ImportBuffer(int device, const Descriptor& file, std::size_t whole,
                                      std::size_t offset, std::size_t bytes);

}  // namespace paddle_lite::distributed
