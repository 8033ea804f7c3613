// The only way to call NCCL, which is opened at first use, as cuBLAS is. Only CUDA builds include
// this.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "platform/cuda/runtime.h"
#include "platform/dtype.h"

struct ncclComm;

namespace paddle_lite::cuda {

using NcclId = std::array<char, 128>;

// With NCCL's numbers.
enum class NcclOp : int { kSum = 0, kProduct = 1, kMax = 2, kMin = 3 };

bool CanLoadNccl();
// This and the rest throw kUnavailable if NCCL is not installed, and kExternal if it fails.
void RequireNccl();
NcclId MakeNcclId();

// A non-blocking communicator. After the constructor, a collective or Finalize, ask IsReady until
// it is true before using the communicator or the stream again. It is not thread-safe.
class NcclCommunicator {
 public:
  // `dtype` is float32, float64 or an integer of 8, 32 or 64 bits.
  struct Buffers {
    void* out;
    const void* in;
    std::size_t count;
    DType dtype;
  };

  struct Message {
    void* data;
    std::size_t bytes;
    int rank;  // The other one, which may be this one.
  };

  NcclCommunicator(const NcclId& id, int rank, int size, int device);
  // Aborts, unless the communicator was finalised. That ends its work on the device.
  ~NcclCommunicator();
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  // Throws if the communicator has failed, in a call or in the background.
  bool IsReady();

  void AllReduce(const Buffers& buffers, NcclOp op, StreamRef stream);
  void Reduce(const Buffers& buffers, NcclOp op, int root, StreamRef stream);
  // `count` is that of one rank's part in these two.
  void ReduceScatter(const Buffers& buffers, NcclOp op, StreamRef stream);
  void AllGather(const Buffers& buffers, StreamRef stream);
  void Broadcast(const Buffers& buffers, int root, StreamRef stream);
  // All of these at once.
  void Exchange(std::span<const Message> sent, std::span<const Message> received, StreamRef stream);

  // Starts to flush what other ranks have yet to receive.
  void Finalize();

 private:
  const int device_;
  ncclComm* handle_ = nullptr;
  bool finalizing_ = false;
  bool finalized_ = false;
};

}  // namespace paddle_lite::cuda
