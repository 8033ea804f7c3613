#include "framework/offload/offloader.h"

#include <algorithm>

#include "framework/offload/storages/moves.h"
#include "framework/tensor/internal.h"
#include "memory/internal.h"
#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

using offload::RegisteredStorage;

struct Request {
  std::optional<Place> to;  // Home, if none.
  bool spill = false;
  const Stream* stream = nullptr;  // Null blocks.
  bool tight = false;  // Whether each storage should come home to the address that it had.

  Place PlaceFor(const RegisteredStorage& member) const { return to.value_or(member.state().home); }
  // Whether bytes at `place` do. Spilled ones do, or every cycle would try to pin them again.
  bool Accepts(const RegisteredStorage& member, Place place) const {
    return place == PlaceFor(member) ||
           (spill && is_cpu_place(place) && place != member.state().home);
  }
};

std::shared_ptr<Storage> Allocate(const RegisteredStorage& member, const Request& request) {
  const std::size_t bytes = member.storage->size();
  if (request.to) {
    const memory::OutsideArenas outside;  // It is kept as a spare.
    return std::make_shared<Storage>(memory::Alloc(*request.to, bytes));
  }
  memory::BlockSite site = member.state().site;
  if (!request.tight) site.address = nullptr;
  return std::make_shared<Storage>(
      memory::AllocAt(member.state().home, bytes, request.stream, site));
}

// In the layout that a limit has held, the same tensors touch the same pages. Another may need
// more, but finding the old one costs more than best fit, so a pool that stays half empty does
// without.
bool IsTight(offload::MoveBatch& moves) {
  std::size_t bytes = 0;
  for (const auto& [member, target] : moves.all()) bytes += member.storage->size();
  return std::ranges::any_of(moves.all(), [&](const offload::MoveBatch::Move& move) {
    const memory::Stats stats = memory::GetStats(move.member.state().home);
    return stats.allocated + bytes > stats.limit / 2;
  });
}

std::shared_ptr<Storage> TargetFor(offload::StorageRegistry& registry,
                                   const RegisteredStorage& member, const Request& request) {
  const std::shared_ptr<Storage>& spare = member.state().spare;
  if (spare != nullptr && request.Accepts(member, spare->place())) return spare;
  const Place place = request.PlaceFor(member);
  const std::uint64_t drops = registry.drops();
  try {
    return Allocate(member, request);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    const bool could_spill = request.to && is_cuda_pinned_place(place);
    if (!could_spill || !request.spill) {
      registry.DropSpares(place);
      if (registry.drops() != drops) return TargetFor(registry, member, request);
      FailBecause(error, offload::CannotMove(member, place), ", so nothing was moved. ",
                  error.what(),
                  could_spill ? " Or allow pageable memory with the spill option." : "");
    }
  }
  if (is_cpu_place(member.storage->place())) return nullptr;
  return TargetFor(registry, member, {CPUPlace(), false, request.stream});
}

void Move(offload::StorageRegistry& registry, const std::vector<std::string>& kinds,
          Request request) {
  if (request.to && is_gpu_place(*request.to)) {
    Fail(ErrorCode::kInvalidArgument, "Tensors are offloaded to pinned or cpu, not to ",
         *request.to, ". Reload brings them home.");
  }
  offload::MoveBatch moves;
  for (const RegisteredStorage& member : registry.Find(kinds)) {
    if (request.stream != nullptr) CheckStreamReaches(*request.stream, member.state().home);
    const Place to = request.PlaceFor(member);
    const bool stays = request.to && member.storage->Has(MoveBlocker::kGraph);
    const auto accepts = [&](Place place) { return stays || request.Accepts(member, place); };
    if (!moves.KeepIf(member, to, accepts)) moves.Claim(member, to);
  }
  // At home the largest go first, before small ones have split the holes that they need. On the
  // host they go last: the pinned pool rounds new chunks up for as long as it has an idle one.
  std::ranges::stable_sort(moves.all(), {}, [&](const offload::MoveBatch::Move& move) {
    const auto size = static_cast<std::int64_t>(move.member.storage->size());
    return request.to ? size : -size;
  });
  request.tight = !request.to && IsTight(moves);
  for (auto& [member, target] : moves.all()) target = TargetFor(registry, member, request);
  moves.Copy(request.stream);
  moves.Commit();
}

}  // namespace

Offloader::Offloader() : registry_(std::make_shared<offload::StorageRegistry>()) {}

void Offloader::Add(const std::string& kind, const TensorList& tensors,
                    const KindOptions& options) {
  registry_->Add(kind, TensorAccess::SpanOf(tensors), options);
}

void Offloader::Offload(const std::vector<std::string>& kinds, Place place,
                        const OffloadOptions& options) {
  Move(*registry_, kinds, {place, options.spill});
}

void Offloader::Reload(const std::vector<std::string>& kinds) { Move(*registry_, kinds, {}); }

void Offloader::OffloadAsync(const std::vector<std::string>& kinds, Place place,
                             const Stream& stream, const OffloadOptions& options) {
  Move(*registry_, kinds, {place, options.spill, &stream});
}

void Offloader::ReloadAsync(const std::vector<std::string>& kinds, const Stream& stream) {
  Move(*registry_, kinds, {.stream = &stream});
}

}  // namespace paddle_lite
