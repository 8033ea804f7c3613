#include "memory/pool/observer.h"

#include "memory/pool/poison.h"

namespace paddle_lite::memory {
namespace {

class DebugObserver final : public PoolObserver {
 public:
  explicit DebugObserver(Place place)
      : place_(place), poisons_(!is_gpu_place(place) && HasAddressSanitizer()) {}

  bool WatchesBlocks() const override { return poisons_ || recorder::IsOn(); }
  std::size_t GapAfterBlocks() const override { return poisons_ ? 64 : 0; }
  bool WantsSnapshot() const override { return recorder::IsOn() && !recorder::Knows(place_); }
  void NoteSnapshot(FunctionRef<recorder::PoolSnapshot()> take) noexcept override {
    recorder::NoteSnapshot(place_, take);
  }

  void Allocated(Region block, std::size_t bytes, bool spare) noexcept override {
    if (poisons_) Unpoison({block.ptr, bytes});
    recorder::Allocated(place_, block, bytes, spare);
  }
  void Failed(std::size_t bytes, std::string_view message) noexcept override {
    recorder::Failed(place_, bytes, message);
  }
  void Freed(Region block) noexcept override { recorder::Freed(place_, block.ptr); }
  void Reusable(Region block) noexcept override {
    if (poisons_) Poison(block);
  }

  void Reserved(Region region, bool in_range) noexcept override {
    if (poisons_) Poison(region);
    recorder::Reserved(place_, region, in_range);
  }
  void Returned(Region region) noexcept override {
    if (poisons_) Unpoison(region);
    recorder::Returned(place_, region);
  }
  void Released() noexcept override { recorder::Released(place_); }
  void Limited(const Limit& limit) noexcept override { recorder::Limited(place_, limit); }

 private:
  const Place place_;
  const bool poisons_;
};

}  // namespace

std::unique_ptr<PoolObserver> MakeDebugObserver(Place place) {
  return std::make_unique<DebugObserver>(place);
}

}  // namespace paddle_lite::memory
