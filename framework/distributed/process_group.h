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

// The bitwise ones take integers and bool.
enum class ReduceOp : std::uint8_t {
  kSum,
  kAverage,
  kMin,
  kMax,
  kProduct,
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
};

enum class CollectiveAlgorithm : std::uint8_t {
  kAuto,     // By size.
  kOneShot,  // Every rank reduces everything.
  kTwoShot,  // Each rank reduces a slice, and all gather the slices.
  // The last two use the switch between devices, on symmetric memory, and kAuto never picks them.
  // The switch chooses the order of a sum.
  kMulticast,         // A two-shot AllReduce, a Reduce or an AllGather.
  kMulticastOneShot,  // An AllReduce, which may give each rank different bits.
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
  // Where a tensor is split among the ranks, or joined from them. A negative one counts from the
  // end.
  int dim = 0;
  // For the symmetric backend. One-shot and two-shot concern AllReduce alone.
  CollectiveAlgorithm algorithm = CollectiveAlgorithm::kAuto;
  // By default, that of the place's context.
  std::optional<Stream> stream = std::nullopt;
  // For uneven parts: each rank's length along `dim`, which may be 0, in an input that is split and
  // in an output that is joined. By default the parts are equal.
  std::vector<std::int64_t> input_parts = {};
  std::vector<std::int64_t> output_parts = {};
};

struct MessageOptions {
  // From 0 to ProcessGroup::kLargestTag. A Recv takes only a Send with its tag.
  int tag = 0;
  // How long to wait for the other rank's call, if that is on this machine. By default, the
  // group's.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
  // By default, that of the place's context.
  std::optional<Stream> stream = std::nullopt;
};

// An application's own collectives on CPU memory. Each has finished when it returns, and throws on
// failure. If all_reduce_sum or broadcast throws, its `data` is never freed, so work that cannot be
// cancelled may go on using it.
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
  // Optional, and saves traffic: gives every rank the root's `bytes`.
  std::function<void(void* data, std::size_t bytes, int root)> broadcast = {};
  // Optional, both or neither. Send and Recv between machines need them, and they save traffic in
  // AllToAll, Gather and Scatter. Messages between two ranks with one tag, which is not negative,
  // arrive in order, and both sides give the same `bytes`, never 0. `send` may wait for the `recv`.
  std::function<void(const void* data, std::size_t bytes, int to, int tag)> send = {};
  std::function<void(void* data, std::size_t bytes, int from, int tag)> recv = {};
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
  static constexpr int kAnyRank = -1;
  static constexpr int kLargestTag = (1 << 29) - 1;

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
  void Broadcast(const Tensor& tensor, int root, const CollectiveOptions& options = {}) const;

  // In the next five, a tensor has a part for each rank, in rank order along options.dim. If it has
  // one dimension more than the other tensor, that one stacks the parts, which may be scalars.

  // Rank r gets part r of the inputs, reduced.
  void ReduceScatter(const Tensor& output, const Tensor& input, ReduceOp op = ReduceOp::kSum,
                     const CollectiveOptions& options = {}) const;
  // Part r of every output is rank r's input.
  void AllGather(const Tensor& output, const Tensor& input,
                 const CollectiveOptions& options = {}) const;
  // The same for the root alone. The other ranks' outputs and parts are ignored.
  void Gather(const Tensor& output, const Tensor& input, int root,
              const CollectiveOptions& options = {}) const;
  // Rank r gets part r of the root's input. The other ranks' inputs and parts are ignored.
  void Scatter(const Tensor& output, const Tensor& input, int root,
               const CollectiveOptions& options = {}) const;
  // Part r of rank s's input becomes part s of rank r's output.
  void AllToAll(const Tensor& output, const Tensor& input,
                const CollectiveOptions& options = {}) const;

  // Returns once every rank's host has called it. It does not wait for devices.
  void Barrier() const;

  // Only two ranks make these calls, with tensors of one shape and dtype, both on the host or both
  // on devices. Each waits for the other. Any threads may be in them at once, beside a collective,
  // though on devices each then needs a stream of its own.
  void Send(const Tensor& tensor, int to, const MessageOptions& options = {}) const;
  // Returns the sender. If the group is on one machine, `from` may be kAnyRank.
  int Recv(const Tensor& tensor, int from, const MessageOptions& options = {}) const;

 private:
  friend struct GroupAccess;
  explicit ProcessGroup(std::shared_ptr<distributed::Group> group);

  std::shared_ptr<distributed::Group> group_;
};

}  // namespace paddle_lite
