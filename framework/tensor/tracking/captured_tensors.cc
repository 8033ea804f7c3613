#include "framework/tensor/tracking/captured_tensors.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "framework/tensor/storage/tensor_access.h"

namespace paddle_lite {
namespace {

constinit thread_local CapturedTensors* collecting = nullptr;

void Join(Origins& origins, const Origins& more) {
  if (more.empty()) return;
  Origins both;
  std::ranges::set_union(origins, more, std::back_inserter(both));
  origins.swap(both);
}

void CheckCapturable(const Stream& stream, std::span<const Operand> operands) {
  if (IsHostStream(stream)) {
    FailAsNotCapturable("Work that the host does on a tensor",
                        "Pass the stream of Graph::Capture, and keep casts, strided copies and "
                        "arithmetic on its device.");
  }
  CheckCanQueue(*TimelineOf(stream));
  for (const Operand& operand : operands) {
    if (operand.place() == stream.place() || is_cuda_pinned_place(operand.place())) continue;
    FailAsNotCapturable(StrCat("Work on a ", operand.place(), " tensor"),
                        StrCat("A graph takes tensors on ", stream.place(),
                               " and pinned ones. Copy it there before each Launch."));
  }
}

}  // namespace

Operand CapturedUse::ToOperand() const {
  if (!writes) return Operand::Read(view);
  return reads ? Operand::WriteByApplication(view) : Operand::Write(view);
}

CapturedTensors::CapturedTensors() { collecting = this; }

CapturedTensors::~CapturedTensors() { collecting = nullptr; }

CapturedTensors* CapturedTensors::OfThisThread() {
  return this_thread_captures == nullptr ? nullptr : collecting;
}

void CapturedTensors::NoteMade(const std::shared_ptr<Storage>& storage) {
  if (storage->place() == this_thread_captures->place()) storages_[storage.get()] = {true, storage};
}

void CapturedTensors::Add(const Stream& stream, std::span<const Operand> operands,
                          CapturedStep step) {
  CheckCapturable(stream, operands);
  Origins origins;
  for (const Operand& operand : operands) {
    if (operand.reads()) Join(origins, Read(operand));
  }
  if (step == CapturedStep::kApplications) {
    Join(uses_.of_pointers, origins);
  } else if (step == CapturedStep::kOursWithIndices) {
    Join(uses_.of_indexing, origins);
    Join(origins, {kCheckedIndices});
  }
  for (const Operand& operand : operands) {
    if (operand.writes()) Write(operand, origins);
  }
}

CapturedTensors::Known& CapturedTensors::KnownOf(const Operand& operand) {
  Known& known = storages_[operand.storage];
  if (known.is_temporary && known.temporary.expired()) known = {};  // Another has its address.
  return known;
}

CapturedUse* CapturedTensors::UseOf(const Operand& operand) {
  const Known& known = KnownOf(operand);
  const ViewBytes bytes = operand.view_bytes();
  const auto replaces = [&](const Written& old) { return old.replaced && old.bytes.Covers(bytes); };
  if (known.is_temporary || std::ranges::any_of(known.written, replaces)) return nullptr;
  const ViewKey key = {operand.storage, bytes.range.begin, bytes.range.end, bytes.gaps};
  auto position = positions_.find(key);
  if (position == positions_.end()) {
    uses_.all.push_back({TensorAccess::WithMoveBlocker(*operand.view, MoveBlocker::kGraph)});
    position = positions_.emplace(key, static_cast<int>(uses_.all.size()) - 1).first;
  }
  return &uses_.all[position->second];
}

Origins CapturedTensors::Read(const Operand& operand) {
  CapturedUse* use = UseOf(operand);
  Origins origins = OriginsOfWritten(operand.storage, operand.view_bytes().range);
  if (use == nullptr) return origins;
  use->reads = true;
  Join(origins, {static_cast<int>(use - uses_.all.data())});
  return origins;
}

void CapturedTensors::Write(const Operand& operand, const Origins& origins) {
  if (CapturedUse* use = UseOf(operand)) use->writes = true;
  const ViewBytes bytes = operand.view_bytes();
  std::vector<Written>& written = KnownOf(operand).written;
  if (!operand.reads()) {
    std::erase_if(written, [&](const Written& old) { return bytes.Covers(old.bytes); });
  }
  const auto same = std::ranges::find_if(written, [&](const Written& old) {
    return bytes.Covers(old.bytes) && old.bytes.Covers(bytes);
  });
  if (same != written.end()) return Join(same->origins, origins);
  written.push_back({bytes, !operand.reads(), origins});
}

Origins CapturedTensors::OriginsOfWritten(const Storage* storage, ByteRange range) {
  Origins origins;
  for (const Written& written : storages_[storage].written) {
    if (written.bytes.range.Overlaps(range)) Join(origins, written.origins);
  }
  return origins;
}

CapturedUses CapturedTensors::Finish() {
  for (const auto& [key, position] : positions_) {
    const auto [storage, begin, end, gaps] = key;
    CapturedUse& use = uses_.all[position];
    if (use.writes) use.origins = OriginsOfWritten(storage, {begin, end});
  }
  for (const auto& [address, known] : storages_) {
    std::shared_ptr<Storage> storage = known.temporary.lock();
    if (storage == nullptr) continue;
    // Any of its bytes may have been an earlier temporary's.
    const std::size_t size = storage->size();
    storage = Storage::WithMoveBlocker(std::move(storage), MoveBlocker::kGraph);
    uses_.all.push_back({.view = TensorAccess::MakeContiguous(
                             std::move(storage), {static_cast<std::int64_t>(size)}, DType::kUInt8),
                         .writes = true,
                         .origins = OriginsOfWritten(address, {0, size})});
  }
  return std::move(uses_);
}

}  // namespace paddle_lite
