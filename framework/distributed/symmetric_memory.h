// Buffers of one size, one on each rank of a machine, that every rank can read and write.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "../../platform/export.h"
#include "../tensor/tensor.h"
#include "process_group.h"

namespace paddle_lite {

namespace distributed {
class PeerBuffers;
}  // namespace distributed

struct SymmetricOptions {
  // In elements, none negative. Contiguous if not given.
  std::optional<Shape> strides = std::nullopt;
  // The group keeps this allocation, and its rendezvous, and gives it out again for the same id.
  // That throws while the earlier tensor lives, or if the size or the place differs.
  std::optional<std::uint64_t> alloc_id = std::nullopt;
};

// An uninitialised tensor on the CPU or a device that can be shared. It counts against the place's
// limit, on a device in whole 2 MiB. This is not a collective call.
PADDLE_LITE_API Tensor SymmetricEmpty(const Shape& dims, DType dtype, Place place,
                                      const ProcessGroup& group,
                                      const SymmetricOptions& options = {});

struct SignalOptions {
  // From 0 up to SymmetricMemory::kChannels. Channels do not affect each other.
  int channel = 0;
  // By default, the group's.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
  // By default, that of the place's context.
  std::optional<Stream> stream = std::nullopt;
};

// Every rank's buffer, as one rank sees them. It keeps them alive, and works after its group is
// dropped. Thread-safe.
//
// Only signals and barriers order one rank's use of a buffer with another's. Each follows this
// rank's earlier work on all the buffers, and precedes its later work. On CUDA they run on the
// stream, and after a failed wait or barrier, reads of the buffers throw until they are
// overwritten.
class PADDLE_LITE_API SymmetricMemory {
 public:
  static constexpr int kChannels = 32;

  int rank() const;
  int size() const;

  // A rank's buffer, seen as the tensor given to Rendezvous sees this rank's.
  Tensor Buffer(int rank) const;
  // Any contiguous view of it, from `offset` elements of `dtype` on. Throws if that does not fit.
  Tensor Buffer(int rank, const Shape& dims, DType dtype, std::int64_t offset = 0) const;

  // Signals are binary: a second put to one rank on one channel waits until the first is awaited.
  void PutSignal(int to, const SignalOptions& options = {}) const;
  void WaitSignal(int from, const SignalOptions& options = {}) const;
  // It does not touch the signals.
  void Barrier(const SignalOptions& options = {}) const;

 private:
  friend struct SymmetricAccess;
  SymmetricMemory(Tensor tensor, std::shared_ptr<distributed::PeerBuffers> peers);

  Tensor tensor_;
  std::shared_ptr<distributed::PeerBuffers> peers_;
};

// Shares the allocation behind `tensor`, from SymmetricEmpty, among the ranks of `group`. The first
// call for an allocation and a group is collective, and later ones are not. From then on, that
// group's collectives work in the buffers directly. Throws kUnavailable where the ranks are on
// several machines, or their devices have no peer access.
PADDLE_LITE_API SymmetricMemory Rendezvous(const Tensor& tensor, const ProcessGroup& group);

// The multicast address of the first element of `tensor`, for a kernel's multimem instructions. It
// lasts as long as the rendezvous, which this makes if need be. The first call for an allocation
// and a group is collective, unless a multicast collective came before. Throws kUnavailable, on
// every rank, where there is no multicast.
PADDLE_LITE_API void* MulticastPointer(const Tensor& tensor, const ProcessGroup& group);

}  // namespace paddle_lite
