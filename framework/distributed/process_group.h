#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "../../platform/export.h"
#include "../tensor/tensor.h"

namespace paddle_lite {

namespace distributed {
class Group;
}  // namespace distributed

enum class ReduceOp : std::uint8_t { kSum, kAverage, kMin, kMax };

enum class CollectiveAlgorithm : std::uint8_t {
  kAuto,     // By size.
  kOneShot,  // Every rank reduces everything.
  kTwoShot,  // Each rank reduces a slice, and all gather the slices.
};

enum class CollectiveBackend : std::uint8_t {
  kAuto,       // --collective_backend, and if that is auto, by the tensor's place and the machines.
  kSymmetric,  // Shared memory or CUDA IPC, on one machine.
  kMpi,        // Host tensors, through paddle_lite::mpi.
  kNccl,       // CUDA tensors.
  kCallbacks,  // Host tensors, through the application's GroupCallbacks.
};

// The backends that this process could use. It may open NCCL to find out.
PADDLE_LITE_API std::vector<CollectiveBackend> AvailableBackends();

struct GroupOptions {
  // How long a call waits for a rank that is alive. A dead one is noticed at once. Time for which
  // this process is suspended does not count.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  CollectiveBackend backend = CollectiveBackend::kAuto;
};

struct CollectiveOptions {
  // Where AllGather joins and ReduceScatter splits. A negative one counts from the end.
  int dim = 0;
  // For AllReduce on the symmetric backend.
  CollectiveAlgorithm algorithm = CollectiveAlgorithm::kAuto;
  // By default, that of the place's context.
  std::optional<Stream> stream = std::nullopt;
};

// An application's own collectives on CPU memory. Each has finished when it returns, and throws on
// failure.
struct GroupCallbacks {
  int rank = 0;
  int size = 1;
  // Required. `all` receives every rank's `bytes`, in rank order.
  std::function<void(void* all, const void* mine, std::size_t bytes)> all_gather = {};
  // Optional, and saves traffic: a sum in place, with the same bits on every rank. `dtype` is
  // float32, float64, int32 or int64.
  std::function<void(void* data, std::size_t count, DType dtype)> all_reduce_sum = {};
  // Optional: the callbacks of these ranks, in this order. Only they call it. It is needed for
  // subgroups that span machines, and for each machine's first rank to send for the others.
  std::function<GroupCallbacks(const std::vector<int>& ranks)> subgroup = {};
  // Whether a thread of the library's may call a subgroup's callbacks while the application calls
  // others. Only then does a SaveState that spans machines finish in the background.
  bool thread_safe = false;
};

// Processes that work together. Copies are the same group.
//
// Every rank makes the same calls in the same order. If one refuses its arguments, all throw and
// the group stays usable. If the ranks disagree about a call, one dies, a wait times out or two
// threads are in its collectives at once, all throw and the group is closed: every later call
// throws the same. On CUDA, so does every read of a failed call's output, until that is
// overwritten.
class PADDLE_LITE_API ProcessGroup {
 public:
  // All the ranks that a launcher such as pl_launch, torchrun, mpirun or srun started, or else this
  // process alone. Throws if the environment shows other ranks, but not how to join them.
  static ProcessGroup FromEnvironment(const GroupOptions& options = {});
  static ProcessGroup FromCallbacks(GroupCallbacks callbacks, const GroupOptions& options = {});

  // There is no empty group: moving copies.
  ProcessGroup(const ProcessGroup&) = default;
  ProcessGroup& operator=(const ProcessGroup&) = default;

  int rank() const;
  int size() const;
  // Among the group's ranks on this machine.
  int local_rank() const;
  int local_size() const;
  // What serves tensors on `place`. Throws if nothing can.
  CollectiveBackend backend(Place place) const;

  // A group of these ranks, in this order, by default with this group's options. Only they call it,
  // and subgroups may overlap.
  ProcessGroup Subgroup(const std::vector<int>& ranks,
                        const std::optional<GroupOptions>& options = {}) const;

  // The collectives take any strides, and write only their first tensor. Floats narrower than 32
  // bits accumulate in float32, and every rank gets the same bits. On CUDA they wait for the other
  // ranks to make the call, but not for any device.

  void AllReduce(const Tensor& tensor, ReduceOp op = ReduceOp::kSum,
                 const CollectiveOptions& options = {}) const;
  // Only the root's tensor changes.
  void Reduce(const Tensor& tensor, int root, ReduceOp op = ReduceOp::kSum,
              const CollectiveOptions& options = {}) const;
  // `input` is size() times as long as `output` along options.dim. Rank r gets part r, reduced.
  void ReduceScatter(const Tensor& output, const Tensor& input, ReduceOp op = ReduceOp::kSum,
                     const CollectiveOptions& options = {}) const;
  // `output` is size() times as long as `input` along options.dim, and gets them in rank order.
  void AllGather(const Tensor& output, const Tensor& input,
                 const CollectiveOptions& options = {}) const;
  void Broadcast(const Tensor& tensor, int root, const CollectiveOptions& options = {}) const;
  // Returns once every rank's host has called it. It does not wait for devices.
  void Barrier() const;

 private:
  friend struct GroupAccess;
  explicit ProcessGroup(std::shared_ptr<distributed::Group> group);

  std::shared_ptr<distributed::Group> group_;
};

}  // namespace paddle_lite
