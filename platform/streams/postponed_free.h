// Note [Frees and ranks]: cudaFree and its kin may wait for all the work on a device. A kernel that
// waits for another rank may in turn need a signal that this host has yet to queue. So while there
// is such a kernel, memory goes back to CUDA only on request, or where an allocation would fail.
// Mapping device memory may wait too, so beside a wait for a signal a pool grows by cudaMalloc.
#pragma once

#include <memory>

#include "platform/base/atomic_stack.h"
#include "platform/stream.h"

namespace paddle_lite {

// Says that the work on a CUDA stream so far may wait for another rank. The caller keeps the
// stream's timeline until that work is done.
// With `for_signal`, ending that wait may take a later call of this process.
void NoteWaitForRanks(const Stream& stream, bool for_signal = false);
// Whether such work may be unfinished, on any device. Never blocks.
bool IsWaitingForRanks() noexcept;
bool IsWaitingForSignal() noexcept;

// Its destructor gives something back to CUDA.
class PostponedCudaFree {
 public:
  virtual ~PostponedCudaFree() = default;

  // Whether it must stay even if an allocation would fail.
  virtual bool IsInUse() const noexcept { return false; }

  // Takes `free` over. Unless a device is waiting for ranks, it then calls RunAll.
  static void Add(std::unique_ptr<PostponedCudaFree> free) noexcept;
  // Destroys those that are not in use, and says whether there were any. While a thread is in
  // Graph::Capture, they all stay.
  static bool RunAll() noexcept;

 private:
  PostponedCudaFree* next_ = nullptr;  // An intrusive list, so that freeing allocates nothing.
  static AtomicStack<PostponedCudaFree, &PostponedCudaFree::next_> postponed_;
};

}  // namespace paddle_lite
