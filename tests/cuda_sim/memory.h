#ifndef PADDLE_LITE_TESTS_CUDA_SIM_MEMORY_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_MEMORY_H_

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "tests/cuda_sim/config.h"
#include "tests/cuda_sim/multicast.h"
#include "tests/cuda_sim/shared_file.h"

namespace cuda_sim {

// Bytes at the addresses that the program sees.
struct Range {
  Range(const void* pointer, std::size_t bytes)
      : begin(reinterpret_cast<std::uintptr_t>(pointer)), size(bytes) {}

  std::uintptr_t end() const { return begin + size; }
  bool Overlaps(Range other) const { return begin < other.end() && other.begin < end(); }

  std::uintptr_t begin;
  std::size_t size;
};

enum class MemoryKind { kPageable, kPinned, kDevice };

struct Location {
  MemoryKind kind = MemoryKind::kPageable;
  int device = -1;  // The device that was current at allocation.
};

// Device and pinned allocations. Device memory is one sparse arena mapped twice: inaccessible at
// the addresses that the program sees, and writable elsewhere for Read and Write. The caller locks.
class Memory {
 public:
  Memory(int devices, std::size_t device_bytes);

  // Returns `size` > 0 bytes of garbage, or refuses.
  void* AllocateDevice(int device, std::size_t size);
  void* AllocatePinned(int device, std::size_t size);

  // The allocation of `kind` that starts at `pointer`. Refuses if there is none.
  Range AllocationAt(const void* pointer, MemoryKind kind) const;
  void Free(Range allocation);

  // Where `pointer` lies. Memory outside every live allocation counts as pageable.
  Location Find(const void* pointer) const;

  // The live allocation that holds `pointer`, which Find says is not pageable. A mapping comes with
  // as many of those that directly follow it as `size` bytes from `pointer` need.
  Range AllocationAround(const void* pointer, std::size_t size = 1) const;

  // Whether `pointer` is among the devices' addresses, allocated or not.
  bool InArena(const void* pointer) const {
    return arena_.Overlaps({pointer, 1}) || ReservationAt(Range(pointer, 1).begin) != nullptr;
  }

  // Where `range` lies. Refuses unless it is inside one live allocation or wholly pageable.
  Location Check(Range range) const;

  // The bytes behind a checked range. Stream work reaches all memory through these two, and the
  // caller of Write must overwrite the whole range.
  const std::byte* Read(Range range) { return Resolve(range, /*overwrite=*/false); }
  std::byte* Write(Range range) { return Resolve(range, /*overwrite=*/true); }

  // Makes the program's own memory pinned. Free undoes that, and leaves the memory.
  void Register(int device, Range range);
  bool IsRegistered(const void* start) const { return registered_.contains(start); }

  // These refuse what CUDA does. An import is an allocation of `device` that takes none of its
  // room.
  cudaIpcMemHandle_t Export(const void* pointer);
  void* Import(int device, const cudaIpcMemHandle_t& handle);
  // How many times an import is open. Refuses any other allocation.
  int& Opens(Range allocation);
  // Whether another process has this one's allocation open. Refuses an import.
  bool IsLent(Range allocation) const;
  // The file of the shared allocation that holds `address`, with the offset there, or null.
  SharedFile* FileAround(std::uintptr_t address, std::size_t& offset) const;
  void ForEachFile(void (SharedFile::*step)());

  // Virtual memory. These refuse what CUDA does. A mapping is an allocation that only the devices
  // with access may touch.
  static constexpr std::size_t kMappingGranule = 2 << 20;
  std::uintptr_t Reserve(std::size_t size, std::size_t alignment);
  void FreeReservation(Range range);
  std::uint64_t CreateHandle(int device, std::size_t size, bool shareable);
  void ReleaseHandle(std::uint64_t handle);
  void Map(Range range, std::uint64_t handle);
  // The mappings that `range` consists of.
  std::vector<Range> WholeMappings(Range range) const;
  void Unmap(Range mapping);
  void SetAccess(Range mapping, int device, bool allowed);
  // False if `range`, which has been checked, has a mapping that is closed to `device`.
  bool MayAccess(Range range, int device) const;

  // Handles that other processes have. An imported one's memory counts as `device`'s, and takes
  // none of its room.
  int ExportHandle(std::uint64_t handle);
  std::uint64_t ImportHandle(int device, int descriptor);
  bool IsImportedMemory(Range mapping) const;

  // Multicast objects, which are handles too. `installed` has each visible device's installed
  // index.
  std::uint64_t CreateMulticast(int device, int devices, std::size_t size, bool shareable);
  MulticastObject& Multicast(std::uint64_t handle);
  void BindMulticast(std::uint64_t object_handle, std::uint64_t memory_handle,
                     const std::vector<int>& installed);
  bool IsBound(Range mapping) const;
  // The object that is mapped at `address`, with the offset there, or null.
  MulticastObject* MulticastAt(std::uintptr_t address, std::size_t& offset) const;

  std::size_t device_bytes(int device) const { return used_[device]; }
  std::size_t pinned_bytes() const { return pinned_; }

 private:
  // A multiple of every page size. Device memory gets its garbage a granule at a time, on first
  // use.
  static constexpr std::size_t kGranule = 64 << 10;

  struct Allocation {
    Range range;
    Location location;
    std::vector<bool> touched;  // For device memory: the granules that hold data or garbage.
    std::uint64_t handle = 0;   // For a mapping, as is the next.
    std::bitset<kMaxDevices> access = {};
  };

  struct Reservation {
    Range range;
    std::byte* backing;
  };

  struct Handle {
    int device;
    std::size_t size;
    bool shareable = false;
    bool imported = false;
    std::unique_ptr<SharedFile> file = nullptr;  // Of imported memory, until it is mapped.
    std::unique_ptr<MulticastObject> multicast = nullptr;
    bool released = false;
    std::uintptr_t mapped_at = 0;
    bool was_mapped = false;
  };

  struct Shared {
    Range range;
    std::unique_ptr<SharedFile> file;
    int opens;  // 0 for the owner.
  };

  static std::size_t SlotSize(std::size_t size);
  void* Place(int device, std::size_t size);
  SharedFile::Copy CopyOf(Range allocation);
  // Gives one of this process's allocations a file, unless it has one.
  const Shared& Share(Range allocation);
  void Adopt(Range allocation, std::unique_ptr<SharedFile> file);
  Handle& LiveHandle(std::uint64_t handle);
  SharedFile& FileOfHandle(const Handle& memory);
  void NoteTouched(Range allocation, SharedFile& file) const;
  void MapArena();
  std::uintptr_t FindSlot(std::size_t slot_size);
  const Allocation* FirstOverlap(Range range) const;
  std::byte* Resolve(Range range, bool overwrite);
  std::byte* Back(Range range, bool overwrite);
  const Reservation* ReservationAt(std::uintptr_t address) const;
  void DropIfUnused(std::uint64_t handle);

  const std::size_t capacity_;
  const std::size_t arena_size_;
  Range arena_{nullptr, 0};
  std::byte* backing_ = nullptr;
  std::uintptr_t cursor_ = 0;
  std::map<std::uintptr_t, Allocation> allocations_;    // By end address.
  std::map<std::uintptr_t, Shared> shared_;             // Likewise.
  std::map<std::uintptr_t, Reservation> reservations_;  // Likewise.
  std::map<std::uint64_t, Handle> handles_;
  std::uint64_t last_handle_ = 0;
  std::set<const void*> registered_;
  std::array<std::size_t, kMaxDevices> used_{};
  std::size_t pinned_ = 0;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_MEMORY_H_
