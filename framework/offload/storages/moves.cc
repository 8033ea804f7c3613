#include "framework/offload/storages/moves.h"

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::offload {
namespace {

Tensor BytesOf(const std::shared_ptr<Storage>& storage) {
  const auto size = static_cast<std::int64_t>(storage->size());
  return TensorAccess::Make(storage, 0, {size}, {1}, DType::kUInt8);
}

std::uint64_t DiscardsOf(const Storage& storage) {
  return storage.pooled() ? memory::DiscardsOf(*storage.allocation()) : 0;
}

[[noreturn]] void FailAsBeingMoved(const RegisteredStorage& member, Place to) {
  Fail(ErrorCode::kPreconditionNotMet, CannotMove(member, to),
       ": another thread is moving it. Move a tensor from one thread at a time.");
}

}  // namespace

ByteAccess AllOf(const Storage& storage) {
  return {ByteRange::Of(storage.data(), storage.size()), true};
}

std::string CannotMove(const RegisteredStorage& member, Place to) {
  return StrCat("Cannot ", to == member.state().home ? "reload " : "offload ", *member.name, " to ",
                to);
}

MoveBatch::MoveBatch(const void* walk) : walk_(walk) {
  RefuseWhileCapturing("A move by an Offloader or a Prefetcher");
}

MoveBatch::~MoveBatch() {
  for (const RegisteredStorage& member : reserved_) {
    member.storage->move_guard().EndMove();
    member.state().moves = nullptr;
    member.state().mover = std::thread::id();
  }
}

void MoveBatch::Reserve(const RegisteredStorage& member, Place to) {
  reserved_.push_back(member);
  if (member.state().TryReserve()) {
    member.state().moves = this;
    return;
  }
  reserved_.pop_back();
  if (member.state().mover != std::this_thread::get_id()) FailAsBeingMoved(member, to);
}

MoveBatch::Move& MoveBatch::Claim(const RegisteredStorage& member, Place to) {
  Reserve(member, to);
  const OffloadState& state = member.state();
  const auto refuse = [&](const char* why) {
    Fail(ErrorCode::kPreconditionNotMet, CannotMove(member, to), ": ", why);
  };
  if (member.storage->Has(MoveBlocker::kExport)) {
    refuse("it is exported through DLPack. Drop the consumer's tensor first.");
  }
  if (to == state.home && !member.at_home() && member.storage->Has(MoveBlocker::kHostView)) {
    refuse("a HostView of it is alive. Drop that view, and the views made from it, first.");
  }
  if (state.walk != nullptr && state.walk != walk_) {
    refuse("a Prefetcher has it. Finish that walk, or destroy the Prefetcher, first.");
  }
  if (state.moves != this) refuse("the call that ran out of memory is moving it.");
  if (TensorsInUse::Has(*member.storage))
    refuse("the call that this callback interrupted is using it.");
  if (!member.storage->move_guard().TryBeginMove()) {
    refuse(
        "another thread's call, or the call that a callback has interrupted, is using it. Move it "
        "once that call has returned.");
  }
  // Only now can no capture add one.
  if (member.storage->Has(MoveBlocker::kGraph)) refuse("a Graph uses it. Drop that graph first.");
  return moves_.emplace_back(Move{member});
}

bool MoveBatch::KeepIf(const RegisteredStorage& member, Place to,
                       FunctionRef<bool(Place)> accepts) {
  MoveGuard::Use use;
  try {
    use = MoveGuard::Use(member.storage->move_guard());
  } catch (const Error&) {
    FailAsBeingMoved(member, to);
  }
  // A walk is about to offload what it has, so finding that at home is not enough.
  if (member.state().walk != nullptr || !accepts(member.storage->place())) return false;
  kept_.push_back({member, use});
  return true;
}

void MoveBatch::Copy(const Stream* stream) {
  for (const auto& [member, target] : moves_) {
    const OffloadState& state = member.state();
    CheckReadable(BytesOf(member.storage));
    const bool unchanged = state.read_only && !member.storage->written_anyway() &&
                           state.discards == DiscardsOf(*member.storage);
    if (target == nullptr || (unchanged && target == state.spare)) continue;
    BytesOf(target).CopyFromAsync(BytesOf(member.storage),
                                  stream != nullptr ? *stream : DefaultStream(state.home));
  }
  if (stream != nullptr) return;
  for (const auto& [member, use] : kept_) {
    member.storage->uses().WaitOnHost({AllOf(*member.storage).range, /*write=*/false});
  }
  for (const auto& [member, target] : moves_) {
    if (target == nullptr) continue;
    target->uses().WaitOnHost(AllOf(*target));
    member.storage->uses().WaitOnHost(AllOf(*member.storage));
  }
}

void MoveBatch::Commit() noexcept {
  for (const auto& [member, target] : moves_) {
    if (target == nullptr) continue;
    OffloadState& state = member.state();
    const bool was_home = member.at_home();
    if (was_home && member.storage->pooled())
      state.site = memory::SiteOf(*member.storage->allocation());
    member.storage->SwapBytes(*target);
    if (!member.at_home()) {
      state.spare = nullptr;
    } else if (!was_home) {
      state.spare = target;
      state.discards = DiscardsOf(*member.storage);
    }
    member.storage->written_anyway() = false;
    state.walk = member.at_home() ? walk_ : nullptr;
    GuardWrites(*member.storage);
  }
}

}  // namespace paddle_lite::offload
