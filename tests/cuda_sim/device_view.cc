#include "tests/cuda_sim/device_view.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "tests/cuda_sim/ptx/program.h"
#include "tests/cuda_sim/runtime.h"

namespace cuda_sim {

std::string DescribeAccess(std::uintptr_t address, std::size_t size, bool writes) {
  char text[80];
  std::snprintf(text, sizeof(text), "%s %zu bytes at 0x%" PRIxPTR, writes ? "writes" : "reads",
                size, address);
  return text;
}

DeviceView::DeviceView(Runtime& runtime, int device)
    : memory_(runtime.memory),
      races_(runtime.races),
      device_(device),
      installed_device_(runtime.visible_devices()[device]) {}

void DeviceView::Submit(Runtime& runtime, Stream& stream, const char* name,
                        std::function<void(DeviceView&)> body) {
  auto run = [&runtime, name, device = stream.device, body = std::move(body)] {
    DeviceView view(runtime, device);
    view.TakeTurn(runtime, name, [&](DeviceView&) {
      body(view);
      return true;
    });
  };
  runtime.streams.Submit(stream, {name, {}, std::move(run)});
}

void DeviceView::SubmitTurns(Runtime& runtime, Stream& stream, const char* name,
                             std::function<bool(DeviceView&)> turn) {
  DeviceView view(runtime, stream.device);
  view.takes_turns_ = true;
  auto run = [&runtime, name, view, turn = std::move(turn)]() mutable {
    view.pages_ = {};
    return view.TakeTurn(runtime, name, turn);
  };
  runtime.streams.Submit(stream, {.name = name, .turn = std::move(run)});
}

bool DeviceView::TakeTurn(Runtime& runtime, const char* name,
                          const std::function<bool(DeviceView&)>& turn) {
  try {
    if (!turn(*this)) return false;
  } catch (const ptx::Trap& trap) {
    std::fprintf(stderr, "cuda_sim: in %s, %s\n", name, trap.what.c_str());
    runtime.scheduler.Halt(trap.error);
  }
  Flush(false);
  Flush(true);
  for (const Access access : held_) races_.Touch(access.range, access.kind);
  return true;
}

std::uint64_t DeviceView::LoadStrong(std::uintptr_t address, std::size_t size, bool acquires) {
  std::uint64_t value = 0;
  std::size_t offset = 0;
  if (const SharedFile* file = memory_.FileAround(address, offset)) {
    AllocationOf(address, size, false);
    value = file->Load(offset, size);
  } else {
    std::memcpy(&value, Unshared(address, size, false), size);
  }
  if (acquires) memory_.ForEachFile(&SharedFile::Acquire);
  return value;
}

void DeviceView::StoreStrong(std::uintptr_t address, std::size_t size, std::uint64_t value,
                             bool releases) {
  if (releases) {
    memory_.ForEachFile(&SharedFile::Release);
    pages_ = {};  // So that later writes are noted afresh.
  }
  std::size_t offset = 0;
  if (SharedFile* file = memory_.FileAround(address, offset)) {
    AllocationOf(address, size, true);
    file->Store(offset, size, value);
  } else {
    std::memcpy(Unshared(address, size, true), &value, size);
  }
}

std::byte* DeviceView::Unshared(std::uintptr_t address, std::size_t size, bool writes) {
  const auto* pointer = reinterpret_cast<const void*>(address);
  if (memory_.Find(pointer).kind != MemoryKind::kPinned ||
      size > memory_.AllocationAround(pointer).end() - address) {
    AllocationOf(address, size, writes);
  }
  return const_cast<std::byte*>(memory_.Read({pointer, size}));
}

void DeviceView::Clobber(Range range) {
  AllocationOf(range.begin, range.size, true);
  Note(range.begin, range.size, true);
}

Range DeviceView::AllocationOf(std::uintptr_t address, std::size_t size, bool writes) const {
  const auto* pointer = reinterpret_cast<const void*>(address);
  const auto fail = [&](const std::string& problem) {
    throw ptx::Trap{cudaErrorIllegalAddress,
                    DescribeAccess(address, size, writes) + ", which " + problem};
  };
  const Location location = memory_.Find(pointer);
  if (location.kind != MemoryKind::kDevice) {
    fail(memory_.InArena(pointer) ? "is outside every live allocation" : "is not device memory");
  }
  if (std::size_t offset = 0; memory_.MulticastAt(address, offset) != nullptr) {
    fail("is a multicast address, and only for multimem instructions");
  }
  if (location.device != device_) fail("is on device " + std::to_string(location.device));
  const Range allocation = memory_.AllocationAround(pointer, size);
  if (size > allocation.end() - address) {
    fail("runs outside its allocation of " + std::to_string(allocation.size) + " bytes");
  }
  if (!memory_.MayAccess({pointer, size}, device_)) fail("cuMemSetAccess has not opened");
  return allocation;
}

DeviceView::Page DeviceView::Map(std::uintptr_t address, std::size_t size, bool writes) {
  const Range allocation = AllocationOf(address, size, writes);
  const std::uintptr_t begin = std::max(allocation.begin, address & ~(kPageBytes - 1));
  const std::uintptr_t end =
      std::min(allocation.end(), ((address + size - 1) | (kPageBytes - 1)) + 1);
  // Read, unlike Write, leaves garbage in the bytes that the work does not write.
  const std::byte* bytes = memory_.Read({reinterpret_cast<const void*>(begin), end - begin});
  return {begin, end, const_cast<std::byte*>(bytes)};
}

void DeviceView::Flush(bool writes) {
  Range& run = runs_[writes ? 1 : 0];
  const Access::Kind kind = writes ? Access::kWrite : Access::kRead;
  if (run.size > 0) {
    if (takes_turns_) {
      held_.push_back({run, kind});
    } else {
      races_.Touch(run, kind);
    }
  }
  run.size = 0;
}

}  // namespace cuda_sim
