// The part of Memory that shares virtual memory's handles by descriptor, and keeps multicast
// objects.
#include <algorithm>

#include "tests/cuda_sim/errors.h"
#include "tests/cuda_sim/memory.h"

namespace cuda_sim {

Memory::Handle& Memory::LiveHandle(std::uint64_t handle) {
  const auto found = handles_.find(handle);
  Require(found != handles_.end() && !found->second.released, cudaErrorInvalidValue,
          "there is no such handle");
  return found->second;
}

SharedFile& Memory::FileOfHandle(const Handle& memory) {
  Require(memory.shareable, cudaErrorInvalidValue, "the memory was not created as shareable");
  Require(memory.mapped_at != 0 && !memory.imported, cudaErrorNotSupported,
          "the simulator shares only this process's own memory, while that is mapped");
  return *Share({reinterpret_cast<void*>(memory.mapped_at), memory.size}).file;
}

int Memory::ExportHandle(std::uint64_t handle) {
  const Handle& exported = LiveHandle(handle);
  if (exported.multicast == nullptr) return FileOfHandle(exported).Export();
  Require(exported.shareable, cudaErrorInvalidValue, "the object was not created as shareable");
  return exported.multicast->Export();
}

std::uint64_t Memory::ImportHandle(int device, int descriptor) {
  Handle imported = {.device = device, .size = 0, .shareable = true, .imported = true};
  if (MulticastObject::IsExported(descriptor)) {
    imported.multicast = std::make_unique<MulticastObject>(descriptor);
    imported.size = imported.multicast->size();
  } else {
    imported.file = std::make_unique<SharedFile>(descriptor);
    imported.size = imported.file->size();
  }
  handles_.emplace(++last_handle_, std::move(imported));
  return last_handle_;
}

bool Memory::IsImportedMemory(Range mapping) const {
  const Handle& mapped = handles_.at(allocations_.at(mapping.end()).handle);
  return mapped.imported && mapped.multicast == nullptr;
}

std::uint64_t Memory::CreateMulticast(int device, int devices, std::size_t size, bool shareable) {
  Require(devices >= 2 && devices <= kMaxDevices, cudaErrorInvalidValue,
          "a multicast object needs at least two devices");
  Require(size > 0 && size % kMappingGranule == 0, cudaErrorInvalidValue,
          "the size is not whole granules");
  handles_.emplace(++last_handle_,
                   Handle{.device = device,
                          .size = size,
                          .shareable = shareable,
                          .multicast = std::make_unique<MulticastObject>(devices, size)});
  return last_handle_;
}

MulticastObject& Memory::Multicast(std::uint64_t handle) {
  const Handle& object = LiveHandle(handle);
  Require(object.multicast != nullptr, cudaErrorInvalidValue, "that is not a multicast object");
  return *object.multicast;
}

void Memory::BindMulticast(std::uint64_t object_handle, std::uint64_t memory_handle,
                           const std::vector<int>& installed) {
  MulticastObject& object = Multicast(object_handle);
  const Handle& memory = LiveHandle(memory_handle);
  Require(memory.multicast == nullptr && memory.size >= object.size(), cudaErrorInvalidValue,
          "that is not memory, or there is too little of it");
  const SharedFile& file = FileOfHandle(memory);
  object.AwaitTeam();
  object.Bind(installed[memory.device], memory.mapped_at, file);
}

bool Memory::IsBound(Range mapping) const {
  return std::ranges::any_of(handles_, [&](const auto& entry) {
    return entry.second.multicast != nullptr && entry.second.multicast->Binds(mapping.begin);
  });
}

MulticastObject* Memory::MulticastAt(std::uintptr_t address, std::size_t& offset) const {
  const Allocation* found = FirstOverlap({reinterpret_cast<void*>(address), 1});
  if (found == nullptr || found->handle == 0) return nullptr;
  offset = address - found->range.begin;
  return handles_.at(found->handle).multicast.get();
}

}  // namespace cuda_sim
