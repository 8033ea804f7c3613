// Device memory shared between processes, and host memory shared with a device. The conventions are
// those of runtime.h. A build without CUDA has only MapHostMemory.
#pragma once

#include <array>
#include <cstddef>

#include "platform/base/bytes.h"

namespace paddle_lite::cuda {

using IpcHandle = std::array<char, 64>;

// The driver packs smaller allocations into blocks of this size, and a handle opens a whole block.
inline constexpr std::size_t kIpcGranule = 2 * kMiB;

// These two throw kUnavailable where the devices cannot share memory.
// `base` is what Malloc returned. It may not be freed while another process has it open.
IpcHandle Export(int device, void* base);
// Maps another process's allocation for `device`, enabling peer access if it lies on another.
void* Import(int device, const IpcHandle& handle);
void CloseImport(int device, void* base) noexcept;

// Pins the caller's memory and returns its address on `device`. Unlike HostAlloc's, that memory is
// still there once CUDA has shut down.
void* MapHostMemory(int device, void* memory, std::size_t bytes);
void UnmapHostMemory(int device, void* memory) noexcept;

}  // namespace paddle_lite::cuda
