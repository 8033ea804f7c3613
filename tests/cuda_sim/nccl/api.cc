// The NCCL calls that the library makes, in terms of the CUDA runtime's. A collective is a copy to
// the host, a host function that meets the other ranks, and a copy back, so the simulator orders
// and checks it like any other work.
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>

#include "tests/cuda_sim/nccl/shared_communicator.h"

namespace cuda_sim {
using Bytes = std::vector<std::byte>;
}  // namespace cuda_sim

struct ncclComm {
  std::shared_ptr<cuda_sim::SharedCommunicator> shared;
  int device = 0;
  // What a call that returned ncclInProgress has yet to do. It takes two polls.
  std::function<void()> deferred;
  bool polled = false;
  bool finalized = false;
  ncclResult_t error = ncclSuccess;
};

namespace cuda_sim {
namespace {

struct Failure {
  ncclResult_t result;
  const char* why;
};

std::atomic<const char*> last_error = "";
std::atomic<bool> held = false;

void Require(bool condition, ncclResult_t result, const char* why) {
  if (!condition) throw Failure{result, why};
}

void Cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // NCCL has a runtime of its own.
  throw Failure{ncclUnhandledCudaError, cudaGetErrorName(status)};
}

ncclResult_t Call(const std::function<ncclResult_t()>& body) {
  try {
    return body();
  } catch (const Failure& failure) {
    last_error = failure.why;
    return failure.result;
  } catch (const std::runtime_error&) {
    last_error = "the ranks could not meet";
    return ncclSystemError;
  }
}

ncclResult_t Defer(ncclComm& comm, std::function<void()> rest) {
  comm.deferred = std::move(rest);
  comm.polled = false;
  return ncclInProgress;
}

void RequireReady(const ncclComm* comm) {
  Require(comm != nullptr, ncclInvalidArgument, "comm argument is NULL");
  Require(comm->error == ncclSuccess, comm->error, "the communicator has failed");
  Require(!comm->deferred && comm->shared->state() != SharedCommunicator::State::kJoining,
          ncclInvalidArgument, "the communicator was used before its last call was done");
  Require(!comm->finalized, ncclInvalidArgument, "the communicator is finalised");
}

template <typename Visit>
auto VisitType(ncclDataType_t type, Visit visit) {
  if (type == ncclInt8) return visit(std::int8_t{});
  if (type == ncclUint8) return visit(std::uint8_t{});
  if (type == ncclInt32) return visit(std::int32_t{});
  if (type == ncclUint32) return visit(std::uint32_t{});
  if (type == ncclInt64) return visit(std::int64_t{});
  if (type == ncclUint64) return visit(std::uint64_t{});
  if (type == ncclFloat32) return visit(float{});
  Require(type == ncclFloat64, ncclInvalidArgument, "the stand-in lacks this type");
  return visit(double{});
}

// NCCL promises neither rank order nor anything of a NaN, so this goes backwards and drops them.
template <typename T>
void Fold(Bytes& out, const std::byte* first, std::size_t stride, int ranks, ncclRedOp_t op) {
  T* const result = reinterpret_cast<T*>(out.data());
  for (int rank = ranks - 1; rank >= 0; --rank) {
    const T* const terms = reinterpret_cast<const T*>(first + rank * stride);
    for (std::size_t i = 0; i < out.size() / sizeof(T); ++i) {
      if (rank == ranks - 1) {
        result[i] = terms[i];
      } else if (op == ncclProd) {
        if constexpr (std::is_integral_v<T>) {
          __builtin_mul_overflow(result[i], terms[i], &result[i]);
        } else {
          result[i] *= terms[i];
        }
      } else if (op != ncclSum) {
        const bool keep = op == ncclMin ? result[i] < terms[i] : result[i] > terms[i];
        if (!keep && terms[i] == terms[i]) result[i] = terms[i];  // NOLINT(*-redundant-expression)
      } else if constexpr (std::is_integral_v<T>) {
        __builtin_add_overflow(result[i], terms[i], &result[i]);
      } else {
        result[i] += terms[i];
      }
    }
  }
}

enum class Kind { kAllReduce, kReduce, kReduceScatter, kAllGather, kBroadcast };

struct Work {
  void Exchange() {
    const Bytes all = shared->Gather(in);
    if (all.empty()) return;
    if (kind == Kind::kAllGather || kind == Kind::kBroadcast) {
      std::copy_n(&all[kind == Kind::kBroadcast ? root * in.size() : 0], out.size(), out.begin());
      return;
    }
    const std::size_t offset = kind == Kind::kReduceScatter ? shared->rank * out.size() : 0;
    VisitType(type, [&](auto zero) {
      Fold<decltype(zero)>(out, &all[offset], in.size(), shared->size, op);
    });
  }

  std::shared_ptr<SharedCommunicator> shared;
  Kind kind;
  ncclDataType_t type;
  ncclRedOp_t op;
  int root;
  Bytes in;
  Bytes out;
};

void RequireOnDevice(const void* pointer, int device) {
  cudaPointerAttributes attributes{};
  Cuda(cudaPointerGetAttributes(&attributes, pointer));
  Require(attributes.type == cudaMemoryTypeDevice && attributes.device == device,
          ncclInvalidArgument, "a buffer is not on the communicator's device");
}

ncclResult_t Collective(Kind kind, const void* send, void* receive, std::size_t count,
                        ncclDataType_t type, ncclRedOp_t op, int root, ncclComm* comm,
                        cudaStream_t stream) {
  return Call([&] {
    RequireReady(comm);
    const SharedCommunicator& shared = *comm->shared;
    Require(root >= 0 && root < shared.size, ncclInvalidArgument, "invalid root");
    Require(op == ncclSum || op == ncclProd || op == ncclMin || op == ncclMax, ncclInvalidArgument,
            "the stand-in lacks this reduction");
    const std::size_t part = count * VisitType(type, [](auto zero) { return sizeof(zero); });
    if (count == 0) return ncclSuccess;
    const std::size_t in = kind == Kind::kReduceScatter ? part * shared.size : part;
    const std::size_t out = kind == Kind::kAllGather ? part * shared.size : part;
    const bool sends = kind != Kind::kBroadcast || shared.rank == root;
    const bool receives = kind != Kind::kReduce || shared.rank == root;
    if (sends) RequireOnDevice(send, comm->device);
    if (receives) RequireOnDevice(receive, comm->device);
    int device = -1;
    Cuda(cudaStreamGetDevice(stream, &device));
    Require(device == comm->device, ncclUnhandledCudaError, "the stream is on another device");

    const auto from = reinterpret_cast<std::uintptr_t>(send);
    const auto to = reinterpret_cast<std::uintptr_t>(receive);
    const bool in_place =
        from + (in > part ? shared.rank * part : 0) == to + (out > part ? shared.rank * part : 0);
    Require(!sends || !receives || in_place || from + in <= to || to + out <= from,
            ncclInvalidArgument, "the buffers overlap, and not as an in-place call's do");

    // Until this has run, the work is not on the stream.
    return Defer(*comm, [=] {
      auto* const work = new Work{comm->shared, kind, type, op, root, Bytes(in), Bytes(out)};
      if (sends) Cuda(cudaMemcpyAsync(work->in.data(), send, in, cudaMemcpyDeviceToHost, stream));
      Cuda(cudaLaunchHostFunc(
          stream, [](void* self) { static_cast<Work*>(self)->Exchange(); }, work));
      if (receives) {
        Cuda(cudaMemcpyAsync(receive, work->out.data(), out, cudaMemcpyHostToDevice, stream));
      }
      Cuda(cudaLaunchHostFunc(
          stream, [](void* self) { delete static_cast<Work*>(self); }, work));
    });
  });
}

// This thread's calls since ncclGroupStart. The stand-in groups only sends and receives, on one
// communicator and one stream.
struct OpenGroup {
  ncclComm* comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<SharedCommunicator::Message> messages;
  std::vector<void*> buffers;
};
thread_local std::optional<OpenGroup> open_group;

ncclResult_t AddToGroup(bool sent, void* buffer, std::size_t count, ncclDataType_t type, int peer,
                        ncclComm* comm, cudaStream_t stream) {
  return Call([&] {
    RequireReady(comm);
    Require(open_group.has_value(), ncclInvalidUsage, "the stand-in sends only in a group");
    Require(peer >= 0 && peer < comm->shared->size, ncclInvalidArgument, "invalid peer");
    RequireOnDevice(buffer, comm->device);
    const std::size_t bytes = count * VisitType(type, [](auto zero) { return sizeof(zero); });
    open_group->comm = comm;
    open_group->stream = stream;
    open_group->messages.push_back({peer, sent, Bytes(bytes)});
    open_group->buffers.push_back(buffer);
    return ncclSuccess;
  });
}

void QueueGroup(const OpenGroup& group) {
  struct Messages {
    std::shared_ptr<SharedCommunicator> shared;
    std::vector<SharedCommunicator::Message> all;
  };
  auto* const work = new Messages{group.comm->shared, group.messages};
  const auto copy = [&](bool sent) {
    for (std::size_t i = 0; i < work->all.size(); ++i) {
      if (work->all[i].sent != sent) continue;
      Bytes& bytes = work->all[i].bytes;
      Cuda(cudaMemcpyAsync(sent ? bytes.data() : group.buffers[i],
                           sent ? group.buffers[i] : bytes.data(), bytes.size(), cudaMemcpyDefault,
                           group.stream));
    }
  };
  const auto exchange = [](void* self) {
    auto* const messages = static_cast<Messages*>(self);
    messages->shared->Exchange(messages->all);
  };
  copy(/*sent=*/true);
  Cuda(cudaLaunchHostFunc(group.stream, exchange, work));
  copy(/*sent=*/false);
  Cuda(cudaLaunchHostFunc(
      group.stream, [](void* self) { delete static_cast<Messages*>(self); }, work));
}

ncclResult_t Poll(ncclComm& comm) {
  if (held) return ncclInProgress;
  if (comm.deferred && !std::exchange(comm.polled, true)) return ncclInProgress;
  if (comm.deferred) std::exchange(comm.deferred, nullptr)();
  const SharedCommunicator::State state = comm.shared->state();
  Require(state != SharedCommunicator::State::kSharedDevice, ncclInvalidUsage,
          "Duplicate GPU detected");
  Require(state != SharedCommunicator::State::kPeerAborted, ncclRemoteError,
          "a peer closed its connection");
  return state == SharedCommunicator::State::kJoining ? ncclInProgress : ncclSuccess;
}

}  // namespace

// C linkage makes these the functions that nccl.h declares, whatever the namespace.
extern "C" {

void ncclSimHold(bool hold) { held = hold; }

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr const char* kNames[] = {"no error",
                                    "unhandled cuda error",
                                    "unhandled system error",
                                    "internal error",
                                    "invalid argument",
                                    "invalid usage",
                                    "remote process exited or there was a network error",
                                    "NCCL operation in progress"};
  return result <= ncclInProgress ? kNames[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return Call([&] {
    Require(id != nullptr, ncclInvalidArgument, "out argument is NULL");
    *id = {};
    SharedCommunicator::Create().copy(id->internal, sizeof(id->internal) - 1);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return Call([&] {
    Require(comm != nullptr, ncclInvalidArgument, "newcomm argument is NULL");
    Require(rank >= 0 && rank < size && size <= SharedCommunicator::kMaxRanks, ncclInvalidArgument,
            "Invalid rank requested");
    const ncclConfig_t model = NCCL_CONFIG_INITIALIZER;
    ncclConfig_t given = model;
    if (config != nullptr) {
      std::memcpy(&given.size, config, sizeof(given.size));
      std::memcpy(&given, config, std::min(given.size, sizeof(given)));
    }
    Require(given.magic == model.magic, ncclInvalidArgument, "the config is not initialised");
    Require(given.version >= NCCL_VERSION(2, 14, 0) && given.blocking == 0, ncclInvalidArgument,
            "the stand-in has only non-blocking communicators");
    int device = 0;
    Cuda(cudaGetDevice(&device));
    id.internal[sizeof(id.internal) - 1] = '\0';
    *comm =
        new ncclComm{std::make_shared<SharedCommunicator>(id.internal, rank, size, device), device};
    // A rank whose own set-up fails in the background leaves the others waiting for it.
    return Defer(**comm, [shared = (*comm)->shared] {
      int devices = 0;
      Cuda(cudaGetDeviceCount(&devices));
      shared->Join();
    });
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (comm == nullptr || state == nullptr) return ncclInvalidArgument;
  *state = comm->error != ncclSuccess ? comm->error : Call([&] { return Poll(*comm); });
  if (*state != ncclInProgress) comm->error = *state;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return Call([&] {
    RequireReady(comm);
    return Defer(*comm, [comm] { comm->finalized = true; });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm != nullptr) comm->shared->Leave();
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm != nullptr) comm->shared->Abort();
  return ncclCommDestroy(comm);
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return Collective(Kind::kAllReduce, send, receive, count, type, op, 0, comm, stream);
}

ncclResult_t ncclReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return Collective(Kind::kReduce, send, receive, count, type, op, root, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return Collective(Kind::kReduceScatter, send, receive, count, type, op, 0, comm, stream);
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return Collective(Kind::kAllGather, send, receive, count, type, ncclSum, 0, comm, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return Collective(Kind::kBroadcast, send, receive, count, type, ncclSum, root, comm, stream);
}

ncclResult_t ncclGroupStart() {
  return Call([&] {
    Require(!open_group, ncclInvalidUsage, "the stand-in does not nest groups");
    open_group.emplace();
    return ncclSuccess;
  });
}

ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return AddToGroup(/*sent=*/true, const_cast<void*>(send), count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void* receive, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return AddToGroup(/*sent=*/false, receive, count, type, peer, comm, stream);
}

ncclResult_t ncclGroupEnd() {
  return Call([&] {
    Require(open_group.has_value(), ncclInvalidUsage, "there is no group to end");
    const OpenGroup group = *std::exchange(open_group, std::nullopt);
    if (group.comm == nullptr) return ncclSuccess;
    return Defer(*group.comm, [group] { QueueGroup(group); });
  });
}

}  // extern "C"
}  // namespace cuda_sim
