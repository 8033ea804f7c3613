#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "memory/pool/limit.h"
#include "memory/recording/recorder.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Hears what a pool does. This one does nothing. Calls come from any thread, and never under the
// pool's spin lock. See Note [Recording order].
class PoolObserver {
 public:
  virtual ~PoolObserver() = default;

  // While this holds, the pool does without its caches, and makes the calls about blocks.
  virtual bool WatchesBlocks() const { return false; }
  // The bytes to leave unused after a small block.
  virtual std::size_t GapAfterBlocks() const { return 0; }
  // Whether it has yet to hear what the pool holds.
  virtual bool WantsSnapshot() const { return false; }
  virtual void NoteSnapshot(FunctionRef<recorder::PoolSnapshot()> /*take*/) noexcept {}

  // `spare` is a block that the caller could have done without.
  virtual void Allocated(Region /*block*/, std::size_t /*bytes*/, bool /*spare*/) noexcept {}
  virtual void Failed(std::size_t /*bytes*/, std::string_view /*message*/) noexcept {}
  virtual void Freed(Region /*block*/) noexcept {}
  // No stream may touch a freed block any more.
  virtual void Reusable(Region /*block*/) noexcept {}

  // `in_range` for pages, which blocks may span, and not for a chunk.
  virtual void Reserved(Region /*region*/, bool /*in_range*/) noexcept {}
  virtual void Returned(Region /*region*/) noexcept {}
  // The application called Release.
  virtual void Released() noexcept {}
  virtual void Limited(const Limit& /*limit*/) noexcept {}
};

// Tells the recorder and, in an application built with it, AddressSanitizer.
std::unique_ptr<PoolObserver> MakeDebugObserver(Place place);

}  // namespace paddle_lite::memory
