// The part of Memory that deals with other processes, and with memory that the program lends.
#include "tests/cuda_sim/errors.h"
#include "tests/cuda_sim/memory.h"

namespace cuda_sim {

void Memory::Register(int device, Range range) {
  Require(range.begin != 0 && range.size > 0 && !range.Overlaps(arena_), cudaErrorInvalidValue,
          "the range is empty or not the host's");
  Require(FirstOverlap(range) == nullptr, cudaErrorHostMemoryAlreadyRegistered,
          "some of the range is pinned already");
  allocations_.emplace(range.end(), Allocation{range, {MemoryKind::kPinned, device}, {}});
  registered_.insert(reinterpret_cast<void*>(range.begin));
}

SharedFile::Copy Memory::CopyOf(Range allocation) {
  return [this, allocation](std::size_t offset, std::size_t size) {
    return Back({reinterpret_cast<void*>(allocation.begin + offset), size}, /*overwrite=*/false);
  };
}

const Memory::Shared& Memory::Share(Range allocation) {
  if (!shared_.contains(allocation.end())) {
    auto file = std::make_unique<SharedFile>(allocation.size, CopyOf(allocation));
    NoteTouched(allocation, *file);
    file->Settle();
    shared_.emplace(allocation.end(), Shared{allocation, std::move(file), 0});
  }
  return shared_.at(allocation.end());
}

void Memory::Adopt(Range allocation, std::unique_ptr<SharedFile> file) {
  file->set_copy(CopyOf(allocation));
  file->AcquireIfSettled();
  shared_.emplace(allocation.end(), Shared{allocation, std::move(file), 1});
}

cudaIpcMemHandle_t Memory::Export(const void* pointer) {
  const Shared& shared = Share(AllocationAt(pointer, MemoryKind::kDevice));
  Require(shared.opens == 0, cudaErrorInvalidValue, "the memory is another process's");
  return shared.file->handle();
}

void* Memory::Import(int device, const cudaIpcMemHandle_t& handle) {
  for (auto& [end, shared] : shared_) {
    if (shared.opens == 0 || !shared.file->Is(handle)) continue;
    auto* pointer = reinterpret_cast<void*>(shared.range.begin);
    Require(Find(pointer).device == device, cudaErrorNotSupported,
            "the simulator opens a handle on only one device of a process");
    ++shared.opens;
    return pointer;
  }
  auto file = std::make_unique<SharedFile>(handle);
  void* pointer = Place(device, file->size());
  const Range range(pointer, file->size());
  Adopt(range, std::move(file));
  return pointer;
}

int& Memory::Opens(Range allocation) {
  const auto found = shared_.find(allocation.end());
  Require(found != shared_.end() && found->second.opens > 0, cudaErrorInvalidValue,
          "the pointer is not from cudaIpcOpenMemHandle");
  return found->second.opens;
}

bool Memory::IsLent(Range allocation) const {
  const auto found = shared_.find(allocation.end());
  if (found == shared_.end()) return false;
  Require(found->second.opens == 0, cudaErrorInvalidValue, "the memory is another process's");
  return found->second.file->IsImported();
}

SharedFile* Memory::FileAround(std::uintptr_t address, std::size_t& offset) const {
  const auto found = shared_.upper_bound(address);
  if (found == shared_.end() || address < found->second.range.begin) return nullptr;
  offset = address - found->second.range.begin;
  return found->second.file.get();
}

void Memory::ForEachFile(void (SharedFile::*step)()) {
  for (auto& [end, shared] : shared_) (*shared.file.*step)();
  for (auto& [number, handle] : handles_) {
    if (handle.multicast != nullptr) handle.multicast->ForEachFile(step);
  }
}

}  // namespace cuda_sim
