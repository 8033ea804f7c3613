#include "framework/tensor/tracking/captured_tensors.h"

#include <iterator>
#include <utility>

#include "framework/tensor/storage/tensor_access.h"
#include "memory/internal.h"

namespace paddle_lite {
namespace {

constinit thread_local CapturedTensors* collecting = nullptr;

}  // namespace

Operand CapturedUse::ToOperand() const {
  if (!writes) return Operand::Read(view);
  return reads ? Operand::WriteByApplication(view) : Operand::Write(view);
}

CapturedTensors::CapturedTensors(const memory::Arena& temporaries) : arena_(temporaries) {
  collecting = this;
}

CapturedTensors::~CapturedTensors() { collecting = nullptr; }

CapturedTensors* CapturedTensors::OfCapturingThread() { return collecting; }

void CapturedTensors::Add(const Stream& stream, std::span<const Operand> operands) {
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
  // Work reads before it writes.
  for (const bool reading : {true, false}) {
    for (const Operand& operand : operands) {
      if (operand.reads() != reading) continue;
      const memory::Allocation* block = operand.storage->allocation();
      if (block != nullptr && memory::IsInArena(*block, arena_)) {
        std::weak_ptr<Storage>& known = temporaries_[operand.storage];
        if (known.expired()) known = TensorAccess::ShareStorage(*operand.view);
      } else {
        AddOutside(operand);
      }
    }
  }
}

void CapturedTensors::AddOutside(const Operand& operand) {
  const ViewBytes bytes = operand.view_bytes();
  const ViewKey key = {operand.storage, bytes.range.begin, bytes.range.end, bytes.gaps};
  auto known = outside_.find(key);
  if (known == outside_.end()) {
    if (WasOverwritten(operand)) return;
    CapturedUse use = {TensorAccess::WithMoveBlocker(*operand.view, MoveBlocker::kGraph),
                       operand.reads()};
    known = outside_.emplace(key, std::move(use)).first;
  }
  known->second.writes = known->second.writes || operand.writes();
}

// Whether the graph has already set all those bytes, in which case it declares that use anyway.
bool CapturedTensors::WasOverwritten(const Operand& operand) const {
  const ByteRange range = operand.view_bytes().range;
  const auto after = outside_.upper_bound({operand.storage, range.begin, UINTPTR_MAX, UINT32_MAX});
  if (after == outside_.begin()) return false;
  const auto& [key, use] = *std::prev(after);
  const auto [storage, begin, end, gaps] = key;
  return storage == operand.storage && gaps == 0 && range.end <= end && !use.reads;
}

std::vector<CapturedUse> CapturedTensors::Finish() {
  std::vector<CapturedUse> uses;
  uses.reserve(outside_.size());
  for (auto& [key, use] : outside_) uses.push_back(std::move(use));
  for (const auto& [address, weak] : temporaries_) {
    std::shared_ptr<Storage> storage = weak.lock();
    if (storage == nullptr) continue;
    // Any of its bytes may have been an earlier temporary's.
    const Shape bytes = {static_cast<std::int64_t>(storage->size())};
    storage = Storage::WithMoveBlocker(std::move(storage), MoveBlocker::kGraph);
    uses.push_back({.view = TensorAccess::MakeContiguous(std::move(storage), bytes, DType::kUInt8),
                    .writes = true});
  }
  return uses;
}

}  // namespace paddle_lite
