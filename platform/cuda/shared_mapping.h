// Virtual memory that processes share by descriptor, and multicast objects over it. The conventions
// are those of virtual_memory.h. Only CUDA builds have it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "platform/os/descriptor.h"

namespace paddle_lite::cuda {

// Whether the device has such memory, in sizes that `granule` is a multiple of.
bool CanShareMappings(int device, std::size_t granule);
bool HasMulticast(int device);

// One of the driver's handles, to memory or to a multicast object, and its addresses on one device.
// The driver frees what it names once no process has a handle or a descriptor.
class SharedMapping {
 public:
  // New memory, mapped. Null if the device has no room.
  static std::unique_ptr<SharedMapping> TryAllocate(int device, std::size_t bytes);
  // A new multicast object for `devices` devices.
  static std::unique_ptr<SharedMapping> MakeMulticast(int device, std::size_t bytes, int devices);
  // What another process has exported.
  static std::unique_ptr<SharedMapping> Import(int device, std::size_t bytes,
                                               const Descriptor& file);
  SharedMapping(const SharedMapping&) = delete;
  SharedMapping& operator=(const SharedMapping&) = delete;
  ~SharedMapping();

  Descriptor Export() const;
  // Gives it addresses, which the device may read and write.
  void Map();
  std::byte* data() const { return data_; }
  std::size_t size() const { return bytes_; }

  // For a multicast object. Bind and Map block until all its devices have been added.
  void AddDevice() const;
  void Bind(std::shared_ptr<const SharedMapping> memory);

 private:
  SharedMapping(int device, std::size_t bytes) : device_(device), bytes_(bytes) {}
  // False for lack of memory.
  bool TryMap();

  const int device_;
  const std::size_t bytes_;
  std::optional<std::uint64_t> handle_;
  std::byte* data_ = nullptr;
  bool mapped_ = false;
  std::shared_ptr<const SharedMapping> bound_;  // It must not be freed first.
};

}  // namespace paddle_lite::cuda
