// CUDA's virtual memory API, with runtime.h's conventions.
//
// Mapping and unmapping may wait for the device's work, but do not promise to.
#pragma once

#include <cstddef>
#include <span>

#include "platform/os/pages.h"

namespace paddle_lite::cuda {

// What the addresses and sizes of mappings are multiples of. Throws kUnimplemented if the driver or
// the device has no virtual memory.
std::size_t MappingGranule(int device);

// Null if there are none.
std::byte* ReserveAddresses(int device, std::size_t bytes, std::size_t alignment);
// `range` is a whole reservation with nothing mapped.
void FreeAddresses(int device, Region range) noexcept;

// Puts one handle of new memory at `region`, for the device and `peers` to read and write. False if
// the device has none.
bool MapHandle(int device, Region region, std::span<const int> peers);
// Frees what one MapHandle made. If that fails, it logs why and the memory stays.
bool UnmapHandle(int device, Region region) noexcept;

// Lets `peer` read and write whole mappings. False where the hardware cannot.
bool GrantAccess(int device, std::span<const Region> mappings, int peer);

}  // namespace paddle_lite::cuda
