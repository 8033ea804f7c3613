// Note [Slots]: the pool could hand a freed layer's memory to the next upload only after the host
// had seen its last use finish. So a walk keeps its own slots, and orders their reuse on the copy
// stream alone: that waits for all use of a layer as it leaves, and runs every copy.
#include "framework/offload/prefetcher.h"

#include <algorithm>
#include <unordered_map>

#include "framework/offload/storages/moves.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

using offload::RegisteredStorage;

// That of a device's blocks.
constexpr std::size_t kAlignment = 256;

struct SlotPosition {
  std::size_t layer;
  std::size_t offset;  // In the layer's slot.
};

struct LayerPart {
  RegisteredStorage member;
  SlotPosition position;
  std::optional<SlotPosition> next = std::nullopt;  // In the next layer that has the same storage.
};

struct Layer {
  std::vector<LayerPart> parts;
  std::size_t bytes = 0;
};

std::vector<Layer> LayOut(offload::StorageRegistry& registry,
                          const std::vector<std::string>& kinds) {
  std::vector<Layer> layers(kinds.size());
  std::unordered_map<const Storage*, SlotPosition> later;
  for (std::size_t i = layers.size(); i-- > 0;) {
    Layer& layer = layers[i];
    for (const RegisteredStorage& member : registry.Find({&kinds[i], 1})) {
      LayerPart& part = layer.parts.emplace_back(LayerPart{member, {i, layer.bytes}});
      const auto [known, is_new] = later.try_emplace(member.storage.get(), part.position);
      if (!is_new) part.next = std::exchange(known->second, part.position);
      layer.bytes += RoundUp(member.storage->size(), kAlignment);
    }
  }
  return layers;
}

Place HomeOf(const std::vector<Layer>& layers) {
  const RegisteredStorage* first = nullptr;
  for (const Layer& layer : layers) {
    for (const LayerPart& part : layer.parts) {
      if (first == nullptr) first = &part.member;
      if (part.member.state().home == first->state().home) continue;
      Fail(ErrorCode::kInvalidArgument, "A Prefetcher's layers have one home, but ", *first->name,
           " has ", first->state().home, " and ", *part.member.name, " has ",
           part.member.state().home, ".");
    }
  }
  return first == nullptr ? CPUPlace() : first->state().home;
}

}  // namespace

class Prefetcher::Walk {
 public:
  Walk(std::shared_ptr<offload::StorageRegistry> registry, const std::vector<std::string>& kinds,
       std::size_t budget, const PrefetchOptions& options)
      : registry_(std::move(registry)),
        layers_(LayOut(*registry_, kinds)),
        home_(HomeOf(layers_)),
        stream_(options.stream ? KernelStream(home_, options.stream) : Stream(home_)) {
    for (const Layer& layer : layers_) slot_bytes_ = std::max(slot_bytes_, layer.bytes);
    if (slot_bytes_ > budget) {
      const auto largest = std::ranges::find(layers_, slot_bytes_, &Layer::bytes);
      Fail(ErrorCode::kResourceExhausted, "A budget of ", FormatBytes(budget), " cannot hold ",
           Quote(kinds[largest - layers_.begin()]), ", which takes ", FormatBytes(slot_bytes_),
           " (", slot_bytes_, " bytes). Raise the budget, to twice that for overlap, or split the ",
           "layer.");
    }
    slots_ = slot_bytes_ == 0 ? 1 : std::min(budget / slot_bytes_, layers_.size());
    const memory::OutsideArenas outside;
    ring_ = Empty({static_cast<std::int64_t>(slots_ * slot_bytes_)}, DType::kUInt8, home_, stream_);
    start_ = static_cast<std::byte*>(ring_.data<void>(stream_));
  }

  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;

  ~Walk() {
    for (const std::size_t end = std::exchange(end_, 0); begin_ < end; ++begin_) {
      for (const LayerPart& part : layers_[begin_].parts) {
        if (part.member.state().walk != this) continue;
        try {
          Retire({&part, 1});
        } catch (const std::exception& error) {
          part.member.state().walk = nullptr;  // It keeps the arena alive.
          if (is_gpu_place(home_) && (cuda::IsGone() || cuda::LostToFork())) continue;
          Log(LogLevel::kError, StrCat("A Prefetcher left ", *part.member.name, " on ", home_,
                                       ", where it keeps the whole budget. ", error.what()));
        }
      }
    }
  }

  std::optional<std::size_t> Next() {
    if (given_) {
      Retire(layers_[begin_].parts);
      given_ = false;
      ++begin_;
    }
    if (begin_ == layers_.size()) {
      begin_ = end_ = 0;
      return std::nullopt;
    }
    for (; end_ < std::min(begin_ + slots_, layers_.size()); ++end_) Admit(layers_[end_].parts);
    given_ = true;
    return begin_;
  }

  void Reset() {
    std::vector<LayerPart> held;
    for (std::size_t i = begin_; i < end_; ++i) {
      for (const auto& [member, position, next] : layers_[i].parts) {
        if (!next || next->layer >= end_) held.push_back({member, position});
      }
    }
    Retire(held);
    begin_ = end_ = 0;
    given_ = false;
  }

 private:
  std::shared_ptr<Storage> StorageAt(SlotPosition position, const RegisteredStorage& member) const {
    std::byte* data = start_ + position.layer % slots_ * slot_bytes_ + position.offset;
    return std::make_shared<Storage>(home_, data, member.storage->size(), [arena = ring_] {});
  }

  void Admit(std::span<const LayerPart> parts) {
    offload::MoveBatch moves(this);
    for (const auto& [member, position, next] : parts) {
      if (member.state().walk == this) continue;  // It moves over as the earlier layer leaves.
      offload::MoveBatch::Move& move = moves.Claim(member, home_);
      if (member.at_home()) {
        Fail(ErrorCode::kPreconditionNotMet, "Cannot prefetch ", *member.name, ": it is on ", home_,
             " already. Offload it first, or give Add its home.");
      }
      move.target = StorageAt(position, member);
    }
    moves.Copy(&stream_);
    moves.Commit();
  }

  void Retire(std::span<const LayerPart> parts) {
    offload::MoveBatch moves(this);
    bool moves_over = false;
    for (const auto& [member, position, next] : parts) {
      const bool stays = next && next->layer < end_;
      const auto target = stays ? StorageAt(*next, member) : member.state().spare;
      moves.Claim(member, target->place()).target = target;
      moves_over = moves_over || stays;
    }
    for (const LayerPart& part : parts) {
      Storage& storage = *part.member.storage;
      if (IsHostStream(stream_)) {
        storage.uses().WaitOnHost(offload::AllOf(storage));
      } else {
        storage.uses().Order(TimelineOf(stream_), offload::AllOf(storage));
      }
    }
    moves.Copy(&stream_);
    if (moves_over) stream_.Record();  // Or its next use would also wait for later uploads.
    moves.Commit();
    for (const auto& [member, old_bytes] : moves.all()) {
      old_bytes->uses().Forget();  // See Note [Slots].
    }
  }

  const std::shared_ptr<offload::StorageRegistry> registry_;
  const std::vector<Layer> layers_;
  const Place home_;
  const Stream stream_;
  std::size_t slot_bytes_ = 0;
  std::size_t slots_ = 0;
  Tensor ring_;
  std::byte* start_ = nullptr;
  // The layers that have slots, and whether Next has given the first of them.
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool given_ = false;
};

Prefetcher::Prefetcher(const Offloader& offloader, const std::vector<std::string>& layers,
                       std::size_t budget, const PrefetchOptions& options)
    : walk_(std::make_unique<Walk>(offloader.registry_, layers, budget, options)) {}

Prefetcher::Prefetcher(Prefetcher&& other) noexcept = default;
Prefetcher& Prefetcher::operator=(Prefetcher&& other) noexcept = default;
Prefetcher::~Prefetcher() = default;

std::optional<std::size_t> Prefetcher::Next() { return walk().Next(); }

void Prefetcher::Reset() { walk().Reset(); }

Prefetcher::Walk& Prefetcher::walk() {
  if (walk_ == nullptr) Fail(ErrorCode::kPreconditionNotMet, "The Prefetcher was moved from.");
  return *walk_;
}

}  // namespace paddle_lite
