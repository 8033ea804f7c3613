#include "framework/tensor/storage/storage.h"

#include <new>
#include <string>
#include <utility>
#include <vector>

#include "framework/tensor/storage/deleter.h"
#include "memory/internal.h"
#include "platform/error.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// A stream that is being captured cannot be waited for, and its earlier work will still run.
bool WaitUnlessCaptured(const StreamPoint& point) {
  try {
    if (!cuda::IsGone()) point.Wait();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kPreconditionNotMet) return false;
    TryLog(LogLevel::kError, [&] { return std::string(error.what()); });
  }
  return true;
}

}  // namespace

Storage::Storage(memory::Allocation&& allocation)
    : data_(static_cast<std::byte*>(allocation.ptr())),
      size_(allocation.size()),
      place_(allocation.place()),
      uses_(memory::UsesOf(allocation)),
      allocation_(std::move(allocation)) {
  if (is_gpu_place(place_)) {
    uses_.Record(memory::ReadyPoint(*allocation_), {ByteRange::Of(data_, size_), true});
  }
}

Storage::Storage(Place place, std::byte* data, std::size_t bytes, std::function<void()> release)
    : data_(data), size_(bytes), place_(place), release_(std::move(release)) {}

Storage::~Storage() {
  if (allocation_) {
    uses_.ForEachPoint([&](const StreamPoint& point) { memory::AddUse(*allocation_, point); });
    return;
  }
  try {
    std::vector<StreamPoint> captured;
    uses_.ForEachPoint([&](const StreamPoint& point) {
      if (!WaitUnlessCaptured(point)) captured.push_back(point);
    });
    if (release_ && !captured.empty()) {
      PostponeRelease(std::move(release_), std::move(captured));
      return;
    }
  } catch (const std::bad_alloc&) {
    return;  // The memory may still be in use, so its deleter must not run.
  }
  if (release_) release_();
}

std::shared_ptr<Storage> Storage::WithMoveBlocker(std::shared_ptr<Storage> storage,
                                                  MoveBlocker blocker) {
  Storage* const raw = storage.get();
  std::atomic<int>& count = raw->move_blockers_[static_cast<int>(blocker)];
  ++count;  // If the shared_ptr cannot be made, it still calls its deleter.
  return {raw, [&count, storage = std::move(storage)](Storage*) mutable {
            --count;
            storage.reset();
          }};
}

void Storage::SwapBytes(Storage& other) noexcept {
  allocation_.swap(other.allocation_);
  release_.swap(other.release_);
  std::swap(place_, other.place_);
  std::swap(data_, other.data_);
  uses_.Swap(other.uses_);
}

}  // namespace paddle_lite
