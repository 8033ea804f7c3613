#include "tests/cuda_sim/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tests/cuda_sim/errors.h"

namespace cuda_sim {
namespace {

// An allocation starts this far into its slot, so it has the promised alignment and no more.
constexpr std::size_t kAlignment = 256;

// The program reads pinned memory directly, so it is filled at once: this much of either end.
constexpr std::size_t kPinnedGarbage = 1 << 20;

// A file of `size` bytes, or -1 where `ulimit -f` forbids one and an attempt would raise SIGXFSZ.
int CreateArenaFile(std::size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size) return -1;
  const int file = memfd_create("cuda_sim", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, static_cast<off_t>(size)) == 0) return file;
  close(file);
  return -1;
}

}  // namespace

// Whole granules with room to spare, so that no two allocations are adjacent.
std::size_t Memory::SlotSize(std::size_t size) {
  return ((kAlignment + size) / kGranule + 1) * kGranule;
}

// The arena is larger than the devices so that a freed address is not soon reused.
Memory::Memory(int devices, std::size_t device_bytes)
    : capacity_(device_bytes), arena_size_(2 * devices * device_bytes + (std::size_t{16} << 30)) {}

void Memory::MapArena() {
  const int file = CreateArenaFile(arena_size_);
  const int flags = MAP_SHARED | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0);
  void* visible = mmap(nullptr, arena_size_, PROT_NONE, flags, file, 0);
  void* backing = mmap(nullptr, arena_size_, PROT_READ | PROT_WRITE, flags, file, 0);
  if (file >= 0) close(file);
  const bool mapped = visible != MAP_FAILED && backing != MAP_FAILED;
  for (void* mapping : {visible, backing}) {
    if (mapping == MAP_FAILED) continue;
    // A core dump would otherwise fill in the whole sparse file.
    if (mapped) {
      madvise(mapping, arena_size_, MADV_DONTDUMP);
    } else {
      munmap(mapping, arena_size_);
    }
  }
  Require(mapped, cudaErrorMemoryAllocation,
          "no address space for the devices; lower --memory_mb or raise `ulimit -v`");
  arena_ = Range(visible, arena_size_);
  backing_ = static_cast<std::byte*>(backing);
  cursor_ = arena_.begin;
}

std::uintptr_t Memory::FindSlot(std::size_t slot_size) {
  for (std::uintptr_t slot : {cursor_, arena_.begin}) {
    while (slot + slot_size <= arena_.end()) {
      const Allocation* taken = FirstOverlap({reinterpret_cast<void*>(slot), slot_size});
      if (taken == nullptr) {
        cursor_ = slot + slot_size;
        return slot;
      }
      slot = taken->range.begin - kAlignment + SlotSize(taken->range.size);
    }
  }
  throw Refusal{cudaErrorMemoryAllocation, "the device address space is too fragmented"};
}

void* Memory::AllocateDevice(int device, std::size_t size) {
  Require(size <= capacity_ - used_[device], cudaErrorMemoryAllocation,
          "the device is full; --memory_mb sets its size");
  void* pointer = Place(device, size);
  used_[device] += size;
  return pointer;
}

void* Memory::Place(int device, std::size_t size) {
  if (backing_ == nullptr) MapArena();
  void* pointer = reinterpret_cast<void*>(FindSlot(SlotSize(size)) + kAlignment);
  const Range range(pointer, size);
  allocations_.emplace(range.end(), Allocation{range,
                                               {MemoryKind::kDevice, device},
                                               std::vector<bool>(SlotSize(size) / kGranule)});
  return pointer;
}

void* Memory::AllocatePinned(int device, std::size_t size) {
  const auto ram = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  Require(size <= ram - pinned_, cudaErrorMemoryAllocation, "pinned memory would exceed RAM");
  void* pointer =
      mmap(nullptr, SlotSize(size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(pointer != MAP_FAILED, cudaErrorMemoryAllocation, "the host is out of memory");
  const std::size_t garbage = std::min(size, kPinnedGarbage);
  std::memset(pointer, kGarbage, garbage);
  std::memset(static_cast<std::byte*>(pointer) + size - garbage, kGarbage, garbage);
  const Range range(pointer, size);
  allocations_.emplace(range.end(), Allocation{range, {MemoryKind::kPinned, device}, {}});
  pinned_ += size;
  return pointer;
}

Range Memory::AllocationAt(const void* pointer, MemoryKind kind) const {
  const Range first(pointer, 1);
  const Allocation* found = FirstOverlap(first);
  Require(found != nullptr && found->range.begin == first.begin && found->location.kind == kind &&
              found->handle == 0,
          cudaErrorInvalidValue, "the pointer does not start a live allocation of this kind");
  return found->range;
}

void Memory::Free(Range allocation) {
  const Location location = allocations_.extract(allocation.end()).mapped().location;
  if (location.kind == MemoryKind::kDevice) {
    madvise(backing_ + (allocation.begin - kAlignment - arena_.begin), SlotSize(allocation.size),
            MADV_REMOVE);
    const auto shared = shared_.extract(allocation.end());
    if (shared.empty() || shared.mapped().opens == 0) used_[location.device] -= allocation.size;
  } else if (registered_.erase(reinterpret_cast<void*>(allocation.begin)) == 0) {
    munmap(reinterpret_cast<void*>(allocation.begin), SlotSize(allocation.size));
    pinned_ -= allocation.size;
  }
}

const Memory::Allocation* Memory::FirstOverlap(Range range) const {
  const auto next = allocations_.upper_bound(range.begin);
  return next != allocations_.end() && next->second.range.Overlaps(range) ? &next->second : nullptr;
}

Range Memory::AllocationAround(const void* pointer, std::size_t size) const {
  const Range wanted(pointer, size);
  auto next = allocations_.upper_bound(wanted.begin);
  Range found = next->second.range;
  const Reservation* reservation = ReservationAt(wanted.begin);
  while (reservation != nullptr && found.end() < std::min(wanted.end(), reservation->range.end()) &&
         ++next != allocations_.end() && next->second.range.begin == found.end()) {
    found.size += next->second.range.size;
  }
  return found;
}

Location Memory::Find(const void* pointer) const {
  const Allocation* found = FirstOverlap({pointer, 1});
  return found != nullptr ? found->location : Location{};
}

Location Memory::Check(Range range) const {
  Require(range.begin != 0 && range.end() > range.begin, cudaErrorInvalidValue,
          "the pointer is null or the size wraps around");
  const Allocation* found = FirstOverlap(range);
  if (found == nullptr) {
    Require(!range.Overlaps(arena_) && ReservationAt(range.begin) == nullptr, cudaErrorInvalidValue,
            "the device pointer is freed or outside its allocation");
    return {};
  }
  Require(
      range.begin >= found->range.begin &&
          range.end() <= AllocationAround(reinterpret_cast<void*>(range.begin), range.size).end(),
      cudaErrorInvalidValue, "the range runs outside its allocation");
  Require(found->handle == 0 || handles_.at(found->handle).multicast == nullptr,
          cudaErrorInvalidValue, "only multimem instructions may use a multicast address");
  return found->location;
}

void Memory::NoteTouched(Range allocation, SharedFile& file) const {
  const Allocation& entry = allocations_.at(allocation.end());
  const std::vector<bool>& touched = entry.touched;
  const std::size_t skew = entry.handle != 0 ? 0 : kAlignment;
  for (std::size_t granule = 0; granule < touched.size(); ++granule) {
    const std::size_t begin = std::max(granule * kGranule, skew) - skew;
    const std::size_t end = std::min((granule + 1) * kGranule - skew, allocation.size);
    if (touched[granule] && begin < end) file.NoteUse(begin, end - begin);
  }
}

std::byte* Memory::Resolve(Range range, bool overwrite) {
  if (!InArena(reinterpret_cast<void*>(range.begin)))
    return reinterpret_cast<std::byte*>(range.begin);
  std::size_t offset = 0;
  if (SharedFile* file = FileAround(range.begin, offset)) {
    file->AcquireIfSettled();
    file->NoteUse(offset, range.size);
  }
  return Back(range, overwrite);
}

std::byte* Memory::Back(Range range, bool overwrite) {
  const Reservation* reservation = ReservationAt(range.begin);
  const auto backing_of = [&](std::uintptr_t address) {
    return reservation != nullptr ? reservation->backing + (address - reservation->range.begin)
                                  : backing_ + (address - arena_.begin);
  };
  for (auto next = allocations_.upper_bound(range.begin);
       next != allocations_.end() && next->second.range.begin < range.end(); ++next) {
    Allocation& allocation = next->second;
    const std::uintptr_t slot = allocation.range.begin - (reservation != nullptr ? 0 : kAlignment);
    const std::uintptr_t end = std::min(range.end(), allocation.range.end());
    for (std::size_t granule = (std::max(range.begin, slot) - slot) / kGranule;
         slot + granule * kGranule < end; ++granule) {
      if (allocation.touched[granule]) continue;
      allocation.touched[granule] = true;
      const std::uintptr_t at = slot + granule * kGranule;
      // Only cheaper than a fault for each page.
      madvise(backing_of(at), kGranule, MADV_POPULATE_WRITE);
      if (!overwrite || at < range.begin || at + kGranule > end) {
        std::memset(backing_of(at), kGarbage, kGranule);
      }
    }
  }
  return backing_of(range.begin);
}

}  // namespace cuda_sim
