#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <utility>

#include "memory/system/system_allocator.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

enum class PinnedBackend { kAuto, kCuda, kMlock, kPageable };
using enum PinnedBackend;

PinnedBackend Requested() {
  const std::string name = FlagText(Flag::kPinnedBackend);
  if (name == "cuda") return kCuda;
  if (name == "mlock") return kMlock;
  return name == "pageable" ? kPageable : kAuto;
}

PinnedBackend FirstChoice(PinnedBackend requested = Requested()) {
  if (requested != kAuto) return requested;
  return cuda::DeviceCount() > 0 ? kCuda : kMlock;
}

// Hands out pages side by side, so that the kernel counts them as one mapping.
class AdjacentPages {
 public:
  // Null if the system has none. ReleasePages gives them back.
  std::byte* Take(std::size_t bytes) {
    if (bytes > rest_.size) {
      ReleasePages(std::exchange(rest_, {}));
      const std::size_t size = std::max(bytes, AddressSpaceIsLimited() ? 0 : kRange);
      std::byte* start = ReservePages(size);
      if (start == nullptr) return nullptr;
      rest_ = {start, size};
    }
    if (!CommitPages({rest_.ptr, bytes})) return nullptr;
    return std::exchange(rest_, {rest_.ptr + bytes, rest_.size - bytes}).ptr;
  }

 private:
  static constexpr std::size_t kRange = 16 * kGiB;

  Region rest_;
};

class PinnedAllocator final : public SystemAllocator {
 public:
  std::byte* Allocate(std::size_t bytes) override {
    const PinnedBackend requested = Requested();
    PinnedBackend backend = FirstChoice(requested);
    lock_refused_ = false;
    // Made first, so that nothing can throw once the memory is ours.
    auto entry = backends_.extract(backends_.emplace(nullptr, backend).first);
    std::byte* start = backend == kCuda ? FromCuda(bytes) : FromPages(bytes, requested, backend);
    if (start == nullptr) return nullptr;
    entry.key() = start;
    entry.mapped() = backend;
    backends_.insert(std::move(entry));
    BytesOf(backend) += bytes;
    return start;
  }

  void Free(Region region) noexcept override {
    const PinnedBackend backend = backends_.extract(region.ptr).mapped();
    if (backend == kCuda) {
      cuda::HostFree(region.ptr);
    } else {
      ReleasePages(region);
    }
    BytesOf(backend) -= region.size;
  }

  void Classify(Stats& stats) const override {
    stats.cuda_pinned = bytes_[static_cast<int>(kCuda)];
    stats.mlocked = bytes_[static_cast<int>(kMlock)];
    stats.pageable = bytes_[static_cast<int>(kPageable)];
  }

  std::string ExplainRefusal() const override {
    if (FirstChoice() == kCuda) return "cudaHostAlloc refused: the system cannot pin more memory.";
    if (!lock_refused_) return SystemAllocator::ExplainRefusal();
    return StrCat("mlock refused: ", DescribeLockLimit(),
                  ". Raise it, or accept pageable memory with --pinned_memory_backend=auto.");
  }

 private:
  std::atomic<std::size_t>& BytesOf(PinnedBackend backend) {
    return bytes_[static_cast<int>(backend)];
  }

  static std::byte* FromCuda(std::size_t bytes) {
    if (cuda::DeviceCount() == 0) {
      Fail(ErrorCode::kUnavailable, DescribeFlag(Flag::kPinnedBackend), " needs a GPU, but ",
           cuda::WhyNoDevices(), ". With auto, memory is locked with mlock instead.");
    }
    return static_cast<std::byte*>(cuda::HostAlloc(bytes));
  }

  // Changes `backend` if it falls back.
  std::byte* FromPages(std::size_t bytes, PinnedBackend requested, PinnedBackend& backend) {
    std::byte* start = pages_.Take(bytes);
    // Not mlock itself, which sanitizers turn into a no-op.
    if (start == nullptr || backend == kPageable || mlock2(start, bytes, 0) == 0) return start;
    if (requested == kMlock) {
      lock_refused_ = true;
      ReleasePages({start, bytes});
      return nullptr;
    }
    WarnOnce();
    backend = kPageable;
    return start;
  }

  void WarnOnce() {
    if (std::exchange(warned_, true)) return;
    TryLog(LogLevel::kWarning, [] {
      return StrCat("There is no GPU and mlock refused (", DescribeLockLimit(),
                    "), so pinned memory past that is pageable. Raise the limit to lock it all.");
    });
  }

  AdjacentPages pages_;
  std::map<const std::byte*, PinnedBackend> backends_;
  std::array<std::atomic<std::size_t>, 4> bytes_ = {};
  bool lock_refused_ = false;
  bool warned_ = false;
};

}  // namespace

std::unique_ptr<SystemAllocator> MakePinnedAllocator() {
  return std::make_unique<PinnedAllocator>();
}

std::string DescribeLockLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return StrCat("`ulimit -l` is ",
                limit.rlim_cur == RLIM_INFINITY ? "unlimited" : FormatBytes(limit.rlim_cur));
}

std::string PinnedBackendName() {
  const PinnedBackend backend = FirstChoice();
  return backend == kCuda ? "cuda" : backend == kMlock ? "mlock" : "pageable";
}

}  // namespace paddle_lite::memory
