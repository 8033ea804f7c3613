#include "memory/system/page_source.h"

#include <algorithm>
#include <vector>

#include "memory/system/system_allocator.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

class CpuPages final : public PageSource {
 public:
  std::byte* Reserve(std::size_t bytes) override { return ReservePages(bytes); }

  // Protection changes only by huge pages, and is never taken back, so that holes do not use up
  // vm.max_map_count.
  bool Map(Region region) override {
    if (!CommitPages(region.Around(kHugePage))) return false;
    DecommitPages(region);  // A stale pointer may have written there.
    KeepHugePagesWithin(region);
    return true;
  }

  bool Unmap(Region region) noexcept override {
    KeepHugePagesWithin(region);
    DecommitPages(region);
    return true;
  }

  void Release(Region range) noexcept override { ReleasePages(range); }
  std::size_t granule() const override { return PageSize(); }
};

class DevicePages final : public PageSource {
 public:
  explicit DevicePages(int device) : device_(device) {}

  // Some drivers and virtual GPUs claim the API and then refuse a call, so it maps a page.
  std::optional<std::string> SetUp() override {
    Region range;
    std::optional<std::string> problem;
    try {
      granule_ = cuda::MappingGranule(device_);
      capacity_ = cuda::GetDeviceInfo(device_).total_memory;
      range.size = RoundUp(granule_, kHugePage);
      range.ptr = Reserve(range.size);
      if (range.ptr == nullptr) return "cuMemAddressReserve found no addresses.";
      if (Map(range)) Unmap(range);
    } catch (const Error& error) {
      problem = error.what();
    }
    if (range.ptr != nullptr) Release(range);
    return problem;
  }

  std::byte* Reserve(std::size_t bytes) override {
    return cuda::ReserveAddresses(device_, bytes, RoundUp(granule_, kHugePage));
  }
  bool Map(Region region) override { return cuda::MapHandle(device_, region, peers_); }
  bool Unmap(Region region) noexcept override { return cuda::UnmapHandle(device_, region); }
  void Release(Region range) noexcept override { cuda::FreeAddresses(device_, range); }

  std::size_t granule() const override { return granule_; }
  std::size_t capacity() const override { return capacity_; }
  bool MayDeadlock() const override { return IsWaitingForSignal(); }

  bool GrantAccess(int peer, std::span<const Region> mappings) override {
    if (!cuda::GrantAccess(device_, mappings, peer)) return false;
    if (std::ranges::count(peers_, peer) == 0) peers_.push_back(peer);
    return true;
  }

  std::string ExplainRefusal() const override {
    return ExplainDeviceRefusal("cuMemCreate", device_);
  }

 private:
  const int device_;
  std::size_t granule_ = 0;
  std::size_t capacity_ = 0;
  std::vector<int> peers_;
};

}  // namespace

std::string PageSource::ExplainRefusal() const { return ExplainHostRefusal(); }

std::unique_ptr<PageSource> MakeCpuPages() { return std::make_unique<CpuPages>(); }

std::unique_ptr<PageSource> MakeDevicePages(int device) {
  return std::make_unique<DevicePages>(device);
}

}  // namespace paddle_lite::memory
