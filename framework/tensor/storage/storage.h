#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "framework/tensor/storage/move_guard.h"
#include "framework/tensor/tracking/failure_marks.h"
#include "framework/tensor/tracking/use_tracker.h"
#include "memory/allocation.h"

namespace paddle_lite {

// What a higher layer has made of a storage.
enum class StorageRole : std::uint8_t {
  kOrdinary,
  kSymmetric,  // It is from SymmetricEmpty, and other ranks may read and write it.
  kMovable,    // An Offloader has it, so work on it has to tell move_guard().
  kCached,     // It is a WeightCache's.
};

// Why a storage may not be written.
enum class ReadOnly : std::uint8_t { kNo, kByOwner, kByOffloader };

// What keeps a storage from moving.
enum class MoveBlocker : std::uint8_t { kExport, kHostView, kGraph };

// The bytes that a tensor and its views share, and the streams that use them.
class Storage {
 public:
  // `allocation` has no use declared.
  explicit Storage(memory::Allocation&& allocation);
  // The application's own memory. `release` runs once no stream uses it.
  Storage(Place place, std::byte* data, std::size_t bytes, std::function<void()> release);
  ~Storage();

  Place place() const { return place_; }
  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  StorageRole role() const { return role_.load(std::memory_order_relaxed); }
  // Gives it a role, and the state that that layer keeps with it.
  void Attach(StorageRole role, std::shared_ptr<void> state) {
    attachment_ = std::move(state);
    role_ = role;
  }
  void Detach() {
    role_ = StorageRole::kOrdinary;
    attachment_ = nullptr;
  }
  void* attachment() const { return attachment_.get(); }

  bool movable() const { return role() == StorageRole::kMovable; }
  MoveGuard& move_guard() { return move_guard_; }
  UseTracker& uses() { return uses_; }
  FailureMarks& failures() { return failures_; }
  // Whether the bytes are a block of a pool.
  bool pooled() const { return allocation_.has_value(); }

  // Null unless they are.
  const memory::Allocation* allocation() const { return allocation_ ? &*allocation_ : nullptr; }

  // An Operand that writes throws unless this is kNo.
  ReadOnly read_only() const { return read_only_; }
  void set_read_only(ReadOnly why) { read_only_ = why; }
  // Set by a DLPack consumer that has ignored that, and cleared when the bytes move.
  std::atomic<bool>& written_anyway() { return written_anyway_; }

  // The same storage, which cannot be moved until the result and its copies are gone.
  static std::shared_ptr<Storage> WithMoveBlocker(std::shared_ptr<Storage> storage,
                                                  MoveBlocker blocker);
  bool Has(MoveBlocker blocker) const { return move_blockers_[static_cast<int>(blocker)] > 0; }

  // Trades the bytes, their place and their uses with a storage of the same size. No other thread
  // may use either.
  void SwapBytes(Storage& other) noexcept;

 private:
  // What every use reads comes first, so that a list of tensors costs few cache lines.
  std::byte* data_;
  std::size_t size_;
  Place place_;
  ReadOnly read_only_ = ReadOnly::kNo;
  std::atomic<StorageRole> role_{StorageRole::kOrdinary};
  std::atomic<bool> written_anyway_{false};
  FailureMarks failures_;
  UseTracker uses_;
  std::optional<memory::Allocation> allocation_;
  std::function<void()> release_;
  std::shared_ptr<void> attachment_;
  std::array<std::atomic<int>, 3> move_blockers_ = {};
  MoveGuard move_guard_;
};

}  // namespace paddle_lite
