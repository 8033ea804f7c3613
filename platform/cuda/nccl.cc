// NCCL does not come with the toolkit, so the little of its ABI that we use is declared here and
// the build needs no nccl.h. The simulator's stand-in is built against the real header.
#include "platform/cuda/nccl.h"

#include <string>

#include "platform/base/dtype_facts.h"
#include "platform/base/fail.h"
#include "platform/base/lazy.h"
#include "platform/cuda/call.h"
#include "platform/os/fork.h"
#include "platform/os/shared_library.h"

namespace paddle_lite::cuda {
namespace {

constexpr int kSuccess = 0;
constexpr int kInProgress = 7;

// ncclConfig_t as NCCL 2.14 had it, the first with non-blocking communicators. Later versions read
// `size` and `version`, and give the fields that they have added their defaults.
struct Config {
  std::size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21400;
  int blocking = 0;
};

int TypeOf(DType dtype) {
  const int type = FactsOf(dtype).nccl_type;
  if (type < 0) Fail(ErrorCode::kInvalidArgument, "NCCL has no ", dtype, ".");
  return type;
}

SharedLibrary OpenNccl() {
  return {OpenBesideRuntime("libnccl.so.2", "This collective on CUDA needs NCCL"), "NCCL",
          "Install 2.14 or later."};
}

// Each returns an ncclResult_t.
template <typename... Parameters>
using NcclFunction = LibraryFunction<int (*)(Parameters...)>;

struct Nccl {
  // Whether `status` is success, as against still in progress.
  bool Check(int status, const char* call) const {
    if (status == kSuccess || status == kInProgress) return status == kSuccess;
    const std::string detail = last_error.pointer(nullptr);
    Fail(ErrorCode::kExternal, call, " failed: ", error_string.pointer(status),
         detail.empty() ? "" : ". NCCL's last message was: ", Trim(detail), ".");
  }

  template <typename Entry, typename... Arguments>
  void Run(int device, const Entry& entry, Arguments... arguments) const {
    const DeviceScope scope(device);
    Check(entry.pointer(arguments...), entry.name);
  }

  template <typename... Rest>
  using Collective = NcclFunction<const void*, void*, std::size_t, int, Rest...>;

  SharedLibrary library = OpenNccl();
  LibraryFunction<const char* (*)(int)> error_string{library, "ncclGetErrorString"};
  LibraryFunction<const char* (*)(ncclComm*)> last_error{library, "ncclGetLastError"};
  NcclFunction<NcclId*> unique_id{library, "ncclGetUniqueId"};
  NcclFunction<ncclComm**, int, NcclId, int, Config*> init{library, "ncclCommInitRankConfig"};
  NcclFunction<ncclComm*, int*> async_error{library, "ncclCommGetAsyncError"};
  NcclFunction<ncclComm*> finalize{library, "ncclCommFinalize"};
  NcclFunction<ncclComm*> destroy{library, "ncclCommDestroy"};
  NcclFunction<ncclComm*> abort{library, "ncclCommAbort"};
  Collective<NcclOp, ncclComm*, cudaStream_t> all_reduce{library, "ncclAllReduce"};
  Collective<NcclOp, int, ncclComm*, cudaStream_t> reduce{library, "ncclReduce"};
  Collective<NcclOp, ncclComm*, cudaStream_t> reduce_scatter{library, "ncclReduceScatter"};
  Collective<ncclComm*, cudaStream_t> all_gather{library, "ncclAllGather"};
  Collective<int, ncclComm*, cudaStream_t> broadcast{library, "ncclBroadcast"};
  using Message = NcclFunction<void*, std::size_t, int, int, ncclComm*, cudaStream_t>;
  Message send{library, "ncclSend"};
  Message receive{library, "ncclRecv"};
  NcclFunction<> group_start{library, "ncclGroupStart"};
  NcclFunction<> group_end{library, "ncclGroupEnd"};
};

const Nccl& Library() {
  static constinit Lazy<Nccl> opened;
  return opened.Get([] { return new Nccl; });
}

}  // namespace

bool CanLoadNccl() {
  try {
    Library();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void RequireNccl() { Library(); }

NcclId MakeNcclId() {
  NcclId id = {};
  Library().Check(Library().unique_id.pointer(&id), Library().unique_id.name);
  return id;
}

NcclCommunicator::NcclCommunicator(const NcclId& id, int rank, int size, int device)
    : device_(device) {
  Config config;
  Library().Run(device_, Library().init, &handle_, size, id, rank, &config);
}

NcclCommunicator::~NcclCommunicator() {
  if (IsGone()) return;
  const NcclFunction<ncclComm*>& end = finalized_ ? Library().destroy : Library().abort;
  try {
    Library().Run(device_, end, handle_);
  } catch (const Error&) {
    // The device has failed, which its other users report.
  }
}

bool NcclCommunicator::IsReady() {
  int state = kSuccess;
  Library().Check(Library().async_error.pointer(handle_, &state), Library().async_error.name);
  const bool ready = Library().Check(state, "NCCL");
  finalized_ = finalizing_ && ready;
  return ready;
}

void NcclCommunicator::AllReduce(const Buffers& b, NcclOp op, StreamRef stream) {
  Library().Run(device_, Library().all_reduce, b.in, b.out, b.count, TypeOf(b.dtype), op, handle_,
                stream.handle);
}

void NcclCommunicator::Reduce(const Buffers& b, NcclOp op, int root, StreamRef stream) {
  Library().Run(device_, Library().reduce, b.in, b.out, b.count, TypeOf(b.dtype), op, root, handle_,
                stream.handle);
}

void NcclCommunicator::ReduceScatter(const Buffers& b, NcclOp op, StreamRef stream) {
  Library().Run(device_, Library().reduce_scatter, b.in, b.out, b.count, TypeOf(b.dtype), op,
                handle_, stream.handle);
}

void NcclCommunicator::AllGather(const Buffers& b, StreamRef stream) {
  Library().Run(device_, Library().all_gather, b.in, b.out, b.count, TypeOf(b.dtype), handle_,
                stream.handle);
}

void NcclCommunicator::Broadcast(const Buffers& b, int root, StreamRef stream) {
  Library().Run(device_, Library().broadcast, b.in, b.out, b.count, TypeOf(b.dtype), root, handle_,
                stream.handle);
}

void NcclCommunicator::Exchange(std::span<const Message> sent, std::span<const Message> received,
                                StreamRef stream) {
  const Nccl& nccl = Library();
  const auto add = [&](const Nccl::Message& call, std::span<const Message> messages) {
    for (const auto& [data, bytes, rank] : messages) {
      nccl.Run(device_, call, data, bytes, TypeOf(DType::kUInt8), rank, handle_, stream.handle);
    }
  };
  nccl.Run(device_, nccl.group_start);
  try {
    add(nccl.send, sent);
    add(nccl.receive, received);
  } catch (...) {
    nccl.group_end.pointer();  // Or this thread's later calls would join the group.
    throw;
  }
  nccl.Run(device_, nccl.group_end);
}

void NcclCommunicator::Finalize() {
  Library().Run(device_, Library().finalize, handle_);
  finalizing_ = true;
}

}  // namespace paddle_lite::cuda
