// The part of DeviceView that works through multicast addresses.
#include <cstring>

#include "tests/cuda_sim/device_view.h"
#include "tests/cuda_sim/ptx/program.h"

namespace cuda_sim {

void DeviceView::ForEachMember(std::uintptr_t address, bool writes, const MemberVisitor& visit) {
  constexpr std::size_t kWord = sizeof(std::uint32_t);
  const auto fail = [&](const char* problem) {
    throw ptx::Trap{cudaErrorIllegalAddress,
                    DescribeAccess(address, kWord, writes) + ", which " + problem};
  };
  std::size_t offset = 0;
  MulticastObject* const object = memory_.MulticastAt(address, offset);
  if (object == nullptr) fail("is not a multicast address");
  if (!memory_.MayAccess({reinterpret_cast<void*>(address), kWord}, device_)) {
    fail("cuMemSetAccess has not opened");
  }
  const int own = object->IndexOf(installed_device_);
  if (own < 0) fail("belongs to a multicast object that this device was not added to");
  // Each device goes through them in an order of its own, as a switch may.
  for (int i = 0; i < object->devices(); ++i) {
    const MulticastObject::Member member = object->MemberAt((own + i) % object->devices());
    if (member.file != nullptr) {
      visit(nullptr, member.file, offset);
      continue;
    }
    if (member.address == 0) fail("has no memory bound on one of its devices");
    Note(member.address + offset, kWord, writes);
    const std::byte* word = memory_.Read({reinterpret_cast<void*>(member.address + offset), kWord});
    visit(const_cast<std::byte*>(word), nullptr, offset);
  }
}

std::vector<std::uint32_t> DeviceView::LoadFromAll(std::uintptr_t address) {
  std::vector<std::uint32_t> words;
  ForEachMember(address, false, [&](std::byte* here, SharedFile* file, std::size_t offset) {
    std::uint32_t& word = words.emplace_back();
    if (file != nullptr) {
      word = static_cast<std::uint32_t>(file->Load(offset, sizeof(word)));
    } else {
      std::memcpy(&word, here, sizeof(word));
    }
  });
  return words;
}

void DeviceView::StoreToAll(std::uintptr_t address, std::uint32_t word) {
  ForEachMember(address, true, [&](std::byte* here, SharedFile* file, std::size_t offset) {
    if (file != nullptr) {
      file->StoreAtRelease(offset, word);
    } else {
      std::memcpy(here, &word, sizeof(word));
    }
  });
}

}  // namespace cuda_sim
