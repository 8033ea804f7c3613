#include "framework/distributed/symmetric_memory.h"

#include <algorithm>
#include <utility>

#include "framework/distributed/calls/multicast_rules.h"
#include "framework/distributed/group/peer_buffers.h"
#include "framework/distributed/group/run_collective.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {

using distributed::Group;
using distributed::PeerBuffers;

struct SymmetricAccess {
  static SymmetricMemory Make(const Tensor& tensor, std::shared_ptr<PeerBuffers> peers) {
    return {tensor, std::move(peers)};
  }
  static PeerBuffers& PeersOf(const SymmetricMemory& memory) { return *memory.peers_; }
};

namespace {

std::shared_ptr<Storage> PersistentStorage(Group& group, std::uint64_t id, Place place,
                                           std::size_t bytes) {
  const std::unique_lock lock = LockGroup(group);
  return group.allocations_by_id().Get(id, place, bytes);
}

void CheckRank(const PeerBuffers& peers, int rank) {
  if (rank >= 0 && rank < peers.local->size()) return;
  Fail(ErrorCode::kOutOfRange, "There is no rank ", rank, ": the ranks are 0 to ",
       peers.local->size() - 1, ".");
}

std::shared_ptr<Storage> StorageOfRank(const Tensor& own, const PeerBuffers& peers, int rank) {
  CheckRank(peers, rank);
  return rank == peers.local->rank() ? TensorAccess::ShareStorage(own) : peers.storages[rank];
}

std::vector<Operand> AllBuffers(const Tensor& own, const PeerBuffers& peers) {
  std::vector<Operand> operands;
  operands.reserve(peers.storages.size());
  for (int i = 0; i < peers.local->size(); ++i) {
    std::shared_ptr<Storage> storage = StorageOfRank(own, peers, i);
    const auto bytes = static_cast<std::int64_t>(storage->size());
    operands.push_back(
        Operand::Fence(TensorAccess::Make(std::move(storage), 0, {bytes}, {1}, DType::kUInt8)));
  }
  return operands;
}

enum class SignalAction : std::uint8_t { kPut, kWait, kBarrier };

WorkOutcome Perform(SignalAction action, PeerBuffers& peers, const PeerBuffers::Signal& signal) {
  if (action == SignalAction::kPut) return peers.Put(signal);
  return action == SignalAction::kWait ? peers.Wait(signal) : peers.Barrier(signal);
}

// Runs a signal or a barrier between this rank's earlier and later use of all the buffers.
void Signal(const Tensor& own, PeerBuffers& peers, SignalAction action, int rank,
            const SignalOptions& options) {
  CheckRank(peers, rank);
  if (options.channel < 0 || options.channel >= SymmetricMemory::kChannels) {
    Fail(ErrorCode::kOutOfRange, "There is no channel ", options.channel,
         ": the channels are 0 to ", SymmetricMemory::kChannels - 1, ".");
  }
  const std::chrono::milliseconds timeout = options.timeout.value_or(peers.local->timeout());
  if (timeout.count() <= 0)
    Fail(ErrorCode::kInvalidArgument, "A timeout must be positive, not ", timeout.count(), " ms.");
  const Stream& stream = KernelStream(own.place(), options.stream);
  try {
    peers.local->health().CheckOpen();
    const std::vector<Operand> buffers = AllBuffers(own, peers);
    WorkOutcome outcome;
    RunOnStream(stream, buffers, [&] {
      outcome = Perform(action, peers, {rank, options.channel, timeout, stream});
    });
    // After a wait that gave up, the buffers may lack what the others were to write.
    const bool waits = action != SignalAction::kPut;
    distributed::FollowOutcome(outcome, stream,
                               std::span(buffers).first(waits ? buffers.size() : 0));
  } catch (const Error&) {
    NoteIfClosed(*peers.local);
    throw;
  }
}

void CheckShareable(const Tensor& tensor, const Group& group) {
  if (Operand::Read(tensor).storage->role() != StorageRole::kSymmetric) {
    Fail(ErrorCode::kInvalidArgument, "Rendezvous needs a tensor from SymmetricEmpty.");
  }
  if (!group.on_one_machine()) {
    Fail(ErrorCode::kUnavailable,
         "Symmetric memory is shared on one machine, and this group spans several. Use a "
         "subgroup.");
  }
}

std::shared_ptr<PeerBuffers> Share(Storage& storage, Group& group) {
  std::shared_ptr<PeerBuffers> peers;
  const Shape bytes = {static_cast<std::int64_t>(storage.size())};
  Agree(group, {distributed::Operation::kRendezvous, bytes, DType::kUInt8, storage.place()});
  distributed::SymmetricState& state = *distributed::SymmetricStateOf(storage);
  RunFailingOnAllOrNone(group, [&] { peers = state.source->Share(group.local(), storage); });
  peers->local = group.local();
  group.rendezvous().Add(state, peers);
  return peers;
}

}  // namespace

Tensor SymmetricEmpty(const Shape& dims, DType dtype, Place place, const ProcessGroup& group,
                      const SymmetricOptions& options) {
  if (is_cuda_pinned_place(place)) {
    Fail(ErrorCode::kInvalidArgument, "Symmetric memory is on the CPU or a device, not pinned.");
  }
  CheckedBytes(dims, dtype);
  const Shape strides = options.strides ? *options.strides : ContiguousStrides(dims);
  CheckStrides(dims, strides, dtype);
  if (std::any_of(strides.begin(), strides.end(), [](std::int64_t stride) { return stride < 0; })) {
    Fail(ErrorCode::kInvalidArgument, "Symmetric memory takes no negative strides: ", strides, ".");
  }
  // Never empty, so that there is always something to share.
  const std::size_t bytes = std::max<std::int64_t>(1, ExtentOf(dims, strides).end) * SizeOf(dtype);
  return TensorAccess::Make(
      options.alloc_id ? PersistentStorage(GroupAccess::Of(group), *options.alloc_id, place, bytes)
                       : distributed::MakeSymmetricStorage(place, bytes),
      0, dims, strides, dtype);
}

SymmetricMemory Rendezvous(const Tensor& tensor, const ProcessGroup& handle) {
  Group& group = GroupAccess::Of(handle);
  Storage* const storage = TensorAccess::StorageOf(tensor);
  std::shared_ptr<PeerBuffers> peers;
  if (storage != nullptr) {
    group.health().CheckOpen();  // A forked child must not take the storage's lock.
    peers = distributed::FindRendezvous(*storage, *group.local());
  }
  // One that has been made already is this rank's matter alone.
  if (peers != nullptr) return SymmetricAccess::Make(tensor, std::move(peers));
  RunCollective(
      group, distributed::Operation::kRendezvous, {TensorsInUse(tensor)},
      [&] { CheckShareable(tensor, group); }, [&] { peers = Share(*storage, group); });
  return SymmetricAccess::Make(tensor, std::move(peers));
}

void* MulticastPointer(const Tensor& tensor, const ProcessGroup& handle) {
  constexpr distributed::Operation kOperation = distributed::Operation::kMulticastPointer;
  Group& group = GroupAccess::Of(handle);
  const SymmetricMemory rendezvous = Rendezvous(tensor, handle);
  PeerBuffers& peers = SymmetricAccess::PeersOf(rendezvous);
  const auto connect = [&] {
    distributed::Announcement call(kOperation, {}, DType::kUInt8, tensor.place());
    call.signature.buffer_id = peers.id;
    Agree(group, call);
    RunFailingOnAllOrNone(group, [&] { peers.ConnectMulticast(); });
  };
  if (peers.multicast == nullptr) {
    RunCollective(
        group, kOperation, {}, [&] { CheckMulticastPlace(group, tensor.place()); }, connect);
  }
  return peers.multicast + TensorAccess::OffsetOf(tensor);
}

SymmetricMemory::SymmetricMemory(Tensor tensor, std::shared_ptr<PeerBuffers> peers)
    : tensor_(std::move(tensor)), peers_(std::move(peers)) {}

int SymmetricMemory::rank() const { return peers_->local->rank(); }
int SymmetricMemory::size() const { return peers_->local->size(); }

Tensor SymmetricMemory::Buffer(int rank) const {
  return TensorAccess::Make(StorageOfRank(tensor_, *peers_, rank), TensorAccess::OffsetOf(tensor_),
                            tensor_.dims(), tensor_.strides(), tensor_.dtype());
}

Tensor SymmetricMemory::Buffer(int rank, const Shape& dims, DType dtype,
                               std::int64_t offset) const {
  std::shared_ptr<Storage> storage = StorageOfRank(tensor_, *peers_, rank);
  const std::size_t width = SizeOf(dtype);
  const std::size_t capacity = storage->size() / width;
  const std::size_t count = CheckedBytes(dims, dtype) / width;
  if (offset < 0 || count > capacity || static_cast<std::size_t>(offset) > capacity - count) {
    Fail(ErrorCode::kOutOfRange, "A view of ", dtype, dims, " from element ", offset,
         " does not fit a symmetric buffer of ", storage->size(), " bytes.");
  }
  return TensorAccess::Make(std::move(storage), offset * static_cast<std::int64_t>(width), dims,
                            ContiguousStrides(dims), dtype);
}

void SymmetricMemory::PutSignal(int to, const SignalOptions& options) const {
  Signal(tensor_, *peers_, SignalAction::kPut, to, options);
}

void SymmetricMemory::WaitSignal(int from, const SignalOptions& options) const {
  Signal(tensor_, *peers_, SignalAction::kWait, from, options);
}

void SymmetricMemory::Barrier(const SignalOptions& options) const {
  Signal(tensor_, *peers_, SignalAction::kBarrier, rank(), options);
}

}  // namespace paddle_lite
