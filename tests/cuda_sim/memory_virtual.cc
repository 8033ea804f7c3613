// The part of Memory that keeps reservations, handles and mappings. A handle's bytes lie behind the
// addresses that it is mapped at, so it can be mapped only once.
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "tests/cuda_sim/errors.h"
#include "tests/cuda_sim/memory.h"

namespace cuda_sim {
namespace {

// Null if the process has no addresses left.
std::byte* MapAddresses(std::size_t size, int protection) {
  void* start = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  madvise(start, size, MADV_DONTDUMP);
  return static_cast<std::byte*>(start);
}

bool IsWhole(std::size_t bytes) { return bytes % Memory::kMappingGranule == 0; }

}  // namespace

std::uintptr_t Memory::Reserve(std::size_t size, std::size_t alignment) {
  Require(size > 0 && IsWhole(size) && (alignment == 0 || std::has_single_bit(alignment)),
          cudaErrorInvalidValue,
          "the size is not whole granules, or the alignment no power of two");
  alignment = std::max(alignment, kMappingGranule);
  std::byte* backing = MapAddresses(size, PROT_READ | PROT_WRITE);
  std::byte* padded = backing == nullptr ? nullptr : MapAddresses(size + alignment, PROT_NONE);
  if (backing != nullptr && padded == nullptr) munmap(backing, size);
  Require(padded != nullptr, cudaErrorMemoryAllocation, "the process has no addresses left");
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(padded) % alignment;
  if (skipped > 0) munmap(padded, skipped);
  munmap(padded + skipped + size, alignment - skipped);
  const Range range(padded + skipped, size);
  reservations_.emplace(range.end(), Reservation{range, backing});
  return range.begin;
}

const Memory::Reservation* Memory::ReservationAt(std::uintptr_t address) const {
  const auto found = reservations_.upper_bound(address);
  return found != reservations_.end() && found->second.range.begin <= address ? &found->second
                                                                              : nullptr;
}

void Memory::FreeReservation(Range range) {
  const Reservation* reservation = ReservationAt(range.begin);
  Require(reservation != nullptr && reservation->range.begin == range.begin &&
              reservation->range.size == range.size,
          cudaErrorInvalidValue, "the address and the size are not those of a reservation");
  Require(FirstOverlap(range) == nullptr, cudaErrorInvalidValue, "part of it is still mapped");
  munmap(reservation->backing, range.size);
  munmap(reinterpret_cast<void*>(range.begin), range.size);
  reservations_.erase(range.end());
}

std::uint64_t Memory::CreateHandle(int device, std::size_t size, bool shareable) {
  Require(size > 0 && IsWhole(size), cudaErrorInvalidValue, "the size is not whole granules");
  Require(size <= capacity_ - used_[device], cudaErrorMemoryAllocation,
          "the device is full; --memory_mb sets its size");
  used_[device] += size;
  handles_.emplace(++last_handle_, Handle{device, size, shareable});
  return last_handle_;
}

void Memory::ReleaseHandle(std::uint64_t handle) {
  LiveHandle(handle).released = true;
  DropIfUnused(handle);
}

void Memory::DropIfUnused(std::uint64_t handle) {
  const Handle& memory = handles_.at(handle);
  if (!memory.released || memory.mapped_at != 0) return;
  if (!memory.imported && memory.multicast == nullptr) used_[memory.device] -= memory.size;
  handles_.erase(handle);
}

void Memory::Map(Range range, std::uint64_t handle) {
  Handle& memory = LiveHandle(handle);
  const Reservation* reservation = ReservationAt(range.begin);
  Require(range.size > 0 && IsWhole(range.begin) && IsWhole(range.size), cudaErrorInvalidValue,
          "the address or the size is not whole granules");
  Require(reservation != nullptr && range.end() <= reservation->range.end(), cudaErrorInvalidValue,
          "the range is not inside one reservation");
  Require(FirstOverlap(range) == nullptr, cudaErrorInvalidValue, "part of it is mapped already");
  Require(range.size == memory.size && !memory.was_mapped, cudaErrorNotSupported,
          "the simulator maps a handle whole, and only once");
  if (memory.multicast != nullptr) memory.multicast->AwaitTeam();
  memory.mapped_at = range.begin;
  memory.was_mapped = true;
  allocations_.emplace(range.end(), Allocation{range,
                                               {MemoryKind::kDevice, memory.device},
                                               std::vector<bool>(range.size / kGranule),
                                               handle});
  if (memory.file != nullptr) Adopt(range, std::move(memory.file));
}

std::vector<Range> Memory::WholeMappings(Range range) const {
  std::vector<Range> mappings;
  std::uintptr_t at = range.begin;
  for (auto next = allocations_.upper_bound(at); at < range.end(); ++next) {
    Require(
        next != allocations_.end() && next->second.handle != 0 && next->second.range.begin == at,
        cudaErrorInvalidValue,
        "the range has a part that is not mapped, or starts inside a mapping");
    at = mappings.emplace_back(next->second.range).end();
  }
  Require(range.size > 0 && at == range.end(), cudaErrorInvalidValue,
          "the range is empty, or ends inside a mapping");
  return mappings;
}

void Memory::Unmap(Range mapping) {
  Require(!IsBound(mapping), cudaErrorInvalidValue, "a multicast object still has the memory");
  shared_.erase(mapping.end());
  const std::uint64_t handle = allocations_.extract(mapping.end()).mapped().handle;
  const Reservation& reservation = *ReservationAt(mapping.begin);
  madvise(reservation.backing + (mapping.begin - reservation.range.begin), mapping.size,
          MADV_DONTNEED);
  handles_.at(handle).mapped_at = 0;
  DropIfUnused(handle);
}

void Memory::SetAccess(Range mapping, int device, bool allowed) {
  allocations_.at(mapping.end()).access[device] = allowed;
}

bool Memory::MayAccess(Range range, int device) const {
  for (auto next = allocations_.upper_bound(range.begin);
       next != allocations_.end() && next->second.range.begin < range.end(); ++next) {
    if (next->second.handle != 0 && !next->second.access[device]) return false;
  }
  return true;
}

}  // namespace cuda_sim
