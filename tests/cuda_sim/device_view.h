#ifndef PADDLE_LITE_TESTS_CUDA_SIM_DEVICE_VIEW_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_DEVICE_VIEW_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tests/cuda_sim/memory.h"
#include "tests/cuda_sim/races.h"

namespace cuda_sim {

class Runtime;
struct Stream;

// Such as "reads 4 bytes at 0x7f0000000100".
std::string DescribeAccess(std::uintptr_t address, std::size_t size, bool writes);

// Memory as one piece of running device work sees it: the live allocations of its own device, and
// nothing else. It tells the race checker what the work touches.
class DeviceView {
 public:
  // Queues `body` as the work `name`, a string that lasts. If it throws ptx::Trap, that is printed
  // and becomes the sticky error.
  static void Submit(Runtime& runtime, Stream& stream, const char* name,
                     std::function<void(DeviceView&)> body);

  // The same for work that meets other processes. `turn` is called until it returns true.
  static void SubmitTurns(Runtime& runtime, Stream& stream, const char* name,
                          std::function<bool(DeviceView&)> turn);

  // Accesses at the system's scope, of at most 8 bytes. They may reach pinned memory, and never
  // race.
  std::uint64_t LoadStrong(std::uintptr_t address, std::size_t size, bool acquires);
  void StoreStrong(std::uintptr_t address, std::size_t size, std::uint64_t value, bool releases);

  // A word at a multicast address, on every device of its object. Another process's memory gives
  // what that has released, and gets a store at this one's next release.
  std::vector<std::uint32_t> LoadFromAll(std::uintptr_t address);
  void StoreToAll(std::uintptr_t address, std::uint32_t word);

  // The bytes behind an access. Throws ptx::Trap unless they lie in one allocation.
  std::byte* Bytes(std::uintptr_t address, std::size_t size, bool writes) {
    Page& page = pages_[address / kPageBytes % pages_.size()];
    if (address < page.begin || address >= page.end || size > page.end - address) {
      page = Map(address, size, writes);
    }
    Note(address, size, writes);
    return page.bytes + (address - page.begin);
  }

  // Checks and reports a write of scratch memory, without making the simulator back it.
  void Clobber(Range range);

 private:
  static constexpr std::size_t kPageBytes = 64 << 10;

  // Part of an allocation that has been checked.
  struct Page {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    std::byte* bytes = nullptr;
  };

  // Gets the word's bytes in this process, or else its file and its offset there.
  using MemberVisitor = std::function<void(std::byte* here, SharedFile* file, std::size_t offset)>;

  DeviceView(Runtime& runtime, int device);

  void ForEachMember(std::uintptr_t address, bool writes, const MemberVisitor& visit);

  // Runs `turn`. If the work is over, reports its accesses and returns true.
  bool TakeTurn(Runtime& runtime, const char* name, const std::function<bool(DeviceView&)>& turn);
  std::byte* Unshared(std::uintptr_t address, std::size_t size, bool writes);
  Range AllocationOf(std::uintptr_t address, std::size_t size, bool writes) const;
  Page Map(std::uintptr_t address, std::size_t size, bool writes);

  // Neighbouring accesses go to the race checker as one.
  void Note(std::uintptr_t address, std::size_t size, bool writes) {
    Range& run = runs_[writes ? 1 : 0];
    if (address != run.end()) {
      Flush(writes);
      run.begin = address;
    }
    run.size += size;
  }
  void Flush(bool writes);

  Memory& memory_;
  RaceChecker& races_;
  const int device_;
  const int installed_device_;
  std::array<Page, 64> pages_{};
  std::array<Range, 2> runs_ = {Range(nullptr, 0), Range(nullptr, 0)};
  // Other work runs between turns, so work that takes turns holds its accesses back until its end.
  bool takes_turns_ = false;
  std::vector<Access> held_;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_DEVICE_VIEW_H_
