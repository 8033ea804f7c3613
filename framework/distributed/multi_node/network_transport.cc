// Collectives on host memory from an engine's all-gather, and whichever other calls it has.
//
// Note [Senders]: a rank inside an engine cannot be told of a failure. So where it can, only each
// machine's first rank enters the engine, and its neighbours wait in shared memory, where they hear
// of one at once. A sender that has lost a neighbour still makes its next call of the engine, with
// a status that says so at the end of the message. Then all senders gather the cause, and throw.
#include "framework/distributed/multi_node/network_transport.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <system_error>
#include <utility>
#include <vector>

#include "framework/distributed/multi_node/all_to_all.h"
#include "framework/kernels/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// Tensors go in pieces through three buffers of this size, so no call allocates for them.
constexpr std::size_t kBufferBytes = 4 * kMiB;
// As wide as any element, so what follows a status stays aligned.
constexpr std::size_t kStatusBytes = 8;
constexpr std::size_t kPieceBytes = kBufferBytes - kStatusBytes;

void Convert(void* to, DType to_dtype, const void* from, DType from_dtype, std::int64_t count) {
  if (to_dtype == from_dtype) {
    if (to != from) std::memcpy(to, from, count * SizeOf(to_dtype));
  } else {
    kernels::cpu::FindCast(to_dtype, from_dtype)(to, from, count);
  }
}

template <typename T>
void Divide(std::byte* data, std::int64_t count, int by) {
  T* values = reinterpret_cast<T*>(data);
  for (std::int64_t i = 0; i < count; ++i) values[i] /= static_cast<T>(by);
}

// The dtype, of those that all_reduce_sum takes, whose sums have the same bits.
std::optional<DType> SummableAs(DType dtype) {
  if (SizeOf(dtype) < 4) return std::nullopt;
  if (IsFloating(dtype)) return dtype;
  return SizeOf(dtype) == 4 ? DType::kInt32 : DType::kInt64;
}

void KeepForGood(std::shared_ptr<std::byte[]> buffer) {
  using Buffers = std::vector<std::shared_ptr<std::byte[]>>;
  static constinit Lazy<Buffers> lazy;
  Buffers& kept = lazy.Get([] { return new Buffers; });
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  kept.push_back(std::move(buffer));
}

class NetworkTransport final : public HostTransport {
 public:
  explicit NetworkTransport(NetworkTransports routes) : routes_(std::move(routes)) {}

  void Run(const Collective& collective, const Announcement* announcement,
           const Refusal* refusal) override {
    routes_.local->health().CheckOpen();
    // Or this rank would blame a neighbour that has done the same.
    if (routes_.local->health().HasStoppedCalling()) {
      Fail(ErrorCode::kUnavailable, "Cannot use the group: this process has finalised MPI.");
    }
    called_ = announcement != nullptr ? announcement->signature.operation
                                      : collective.part_of.value_or(Operation::kBarrier);
    // An engine cannot tell which rank it lacks. This names one that has left this machine.
    if (!relayed()) Within({});
    if (announcement != nullptr) Check(*announcement, refusal, collective.any_shares_stream);
    switch (collective.operation) {
      case Operation::kAllReduce:
      case Operation::kReduce:
      case Operation::kReduceScatter:
        Reduce(collective);
        break;
      case Operation::kBroadcast:
        Broadcast(collective);
        break;
      case Operation::kAllGather:
        AllGather(collective.out, collective.in, collective.count * SizeOf(collective.dtype));
        break;
      case Operation::kAllToAll:
        AllToAll(collective);
        break;
      default:
        if (announcement == nullptr) Gather(std::byte{});
    }
    if (lost_neighbour_) routes_.local->health().CheckOpen();
  }

 private:
  bool relayed() const { return !routes_.machines.empty(); }

  // The ranks are out of step after an engine has failed.
  void RunOnEngine(FunctionRef<void()> call) const {
    try {
      routes_.local->health().CloseIfThrows(
          [&] { CallEngine(routes_.all.rank, routes_.local->timeout(), call); });
    } catch (const Error&) {
      if (lost_neighbour_) routes_.local->health().CheckOpen();  // That came first.
      throw;
    }
  }

  // The same for a call on work_, which an engine that fails may go on using.
  void RunOnWork(FunctionRef<void()> call) {
    try {
      RunOnEngine(call);
    } catch (...) {
      KeepForGood(work_);
      throw;
    }
  }

  // A step among this machine's ranks. See Note [Senders].
  void Within(Collective step) {
    if (routes_.within == nullptr) return;
    step.part_of = called_;
    try {
      routes_.within->Run(step, nullptr, nullptr);
    } catch (const Error&) {
      if (!HasLossToTell()) throw;
      lost_neighbour_ = true;
    }
  }

  bool HasLossToTell() const {
    if (!relayed() || !routes_.across) return false;
    for (int rank = 1; rank < routes_.local->size(); ++rank) {
      if (routes_.local->health().CallsNoMore(rank)) return true;
    }
    return false;
  }

  // Every sender calls it after a message whose status shows a loss.
  [[noreturn]] void FailForLostRank() {
    const GroupCallbacks& calls = *routes_.across;
    const Refusal mine = lost_neighbour_ ? Refusal(routes_.local->health().WhyClosed()) : Refusal();
    std::vector<Refusal> all(calls.size);
    RunOnEngine([&] { calls.all_gather(all.data(), &mine, sizeof(mine)); });
    for (const Refusal& cause : all) {
      if (!cause.empty()) routes_.local->health().Close(cause.code, cause.message.data());
    }
    routes_.local->health().CheckOpen();
    Fail(ErrorCode::kExternal, "The group's callbacks changed a message on its way.");
  }

  // Gathers the first `bytes` of each sender's sent_ in gathered_, `bytes + kStatusBytes` apart.
  void GatherAcross(std::size_t bytes) {
    const GroupCallbacks& calls = *routes_.across;
    const std::size_t stride = bytes + kStatusBytes;
    std::memset(&sent_[bytes], lost_neighbour_ ? 1 : 0, kStatusBytes);
    RunOnEngine([&] { calls.all_gather(gathered_.get(), sent_.get(), stride); });
    for (int sender = 0; sender < calls.size; ++sender) {
      if (gathered_[sender * stride + bytes] != std::byte{}) FailForLostRank();
    }
  }

  // Sums the start of work_, with one more element for the status.
  void SumAcross(std::int64_t count, DType dtype) {
    std::byte* const status = work_.get() + count * SizeOf(dtype);
    std::int32_t losses = lost_neighbour_ ? 1 : 0;
    Convert(status, dtype, &losses, DType::kInt32, 1);
    RunOnWork([&] { routes_.across->all_reduce_sum(work_.get(), count + 1, dtype); });
    Convert(&losses, DType::kInt32, status, dtype, 1);
    if (losses != 0) FailForLostRank();
  }

  void AllGather(void* all, const void* mine, std::size_t bytes) {
    if (!relayed()) return RunOnEngine([&] { routes_.all.all_gather(all, mine, bytes); });
    const std::size_t senders = routes_.machines.size();
    const auto neighbours = static_cast<std::size_t>(routes_.local->size());
    std::size_t most_ranks = 0;  // Every sender's message has room for this many ranks.
    for (const std::vector<int>& ranks : routes_.machines)
      most_ranks = std::max(most_ranks, ranks.size());
    const std::size_t step = (kPieceBytes / senders - kStatusBytes) / most_ranks;
    for (std::size_t done = 0; done < bytes; done += step) {
      const std::size_t piece = std::min(step, bytes - done);
      const std::size_t stride = most_ranks * piece + kStatusBytes;
      const std::byte* const input = static_cast<const std::byte*>(mine) + done;
      if (neighbours == 1) std::memcpy(sent_.get(), input, piece);
      Within({Operation::kAllGather, sent_.get(), input, static_cast<std::int64_t>(piece)});
      if (routes_.across) {
        std::memset(&sent_[neighbours * piece], 0, (most_ranks - neighbours) * piece);
        GatherAcross(most_ranks * piece);
      }
      Within({Operation::kBroadcast, gathered_.get(), gathered_.get(),
              static_cast<std::int64_t>(senders * stride)});
      for (std::size_t sender = 0; sender < senders; ++sender) {
        const std::byte* part = &gathered_[sender * stride];
        for (const int rank : routes_.machines[sender]) {
          std::memcpy(static_cast<std::byte*>(all) + rank * bytes + done, part, piece);
          part += piece;
        }
      }
    }
  }

  template <typename T>
  std::vector<T> Gather(const T& mine) {
    std::vector<T> all(routes_.all.size);
    AllGather(all.data(), &mine, sizeof(T));
    return all;
  }

  void Check(const Announcement& announcement, const Refusal* refusal, bool* any_shares_stream) {
    const std::vector<Announcement> all = Gather(announcement);
    std::vector<Refusal> refusals;
    if (std::ranges::any_of(all, [](const auto& one) { return one.signature.refused; })) {
      refusals = Gather(refusal != nullptr ? *refusal : Refusal());
    }
    std::vector<RankAnnouncement> statements(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      statements[i] = {&all[i], refusals.empty() ? nullptr : &refusals[i]};
    }
    CheckAgreement(statements);
    if (any_shares_stream != nullptr) {
      *any_shares_stream = std::ranges::any_of(all, &Announcement::shares_stream);
    }
  }

  void Reduce(const Collective& c) {
    const bool sums = c.op == ReduceOp::kSum || c.op == ReduceOp::kAverage;
    const bool rounds = IsFloating(c.dtype) && (sums || c.op == ReduceOp::kProduct);
    const DType wide = rounds && SizeOf(c.dtype) < 4 ? DType::kFloat32 : c.dtype;
    const bool scatters = c.operation == Operation::kReduceScatter;
    const bool receives = c.operation != Operation::kReduce || c.root == routes_.all.rank;
    const int parts = scatters ? routes_.all.size : 1;
    // The ranks of a machine can then reduce straight from their tensors, and receive into them.
    const bool as_given = wide == c.dtype && !scatters;
    const auto step = static_cast<std::int64_t>(kPieceBytes / SizeOf(wide) / parts);
    for (std::int64_t done = 0; done < c.count; done += step) {
      const std::int64_t count = std::min(step, c.count - done);
      const auto input = [&](int part) { return c.in + (part * c.count + done) * SizeOf(c.dtype); };
      const auto work = [&](int part) { return work_.get() + part * count * SizeOf(wide); };
      for (int part = 0; part < parts && !as_given; ++part) {
        Convert(work(part), wide, input(part), c.dtype, count);
      }
      std::byte* const output = receives ? c.out + done * SizeOf(c.dtype) : nullptr;
      std::byte* const total = as_given && receives ? output : work(0);
      AllReduce(total, as_given ? input(0) : work(0), count * parts, wide,
                sums ? ReduceOp::kSum : c.op);
      if (!receives) continue;
      std::byte* const result = scatters ? work(routes_.all.rank) : total;
      if (c.op == ReduceOp::kAverage) {
        const auto divide = wide == DType::kFloat32 ? Divide<float> : Divide<double>;
        divide(result, count, routes_.all.size);
      }
      Convert(output, c.dtype, result, wide, count);
    }
  }

  // Of one piece. Either of `out` and `in` may be work_, which a sender uses anyway.
  void AllReduce(std::byte* out, const std::byte* in, std::int64_t count, DType dtype,
                 ReduceOp op) {
    if (relayed() && routes_.within != nullptr) {
      Within({Operation::kReduce, work_.get(), in, count, dtype, op});
    } else {
      Convert(work_.get(), dtype, in, dtype, count);
    }
    if (routes_.across) ReduceAcross(count, dtype, op);
    HandOut(out, count * SizeOf(dtype));
  }

  // Copies the start of the sender's work_ to `out` on each rank that it sends for.
  void HandOut(std::byte* out, std::size_t bytes) {
    const auto count = static_cast<std::int64_t>(bytes);
    if (relayed()) Within({Operation::kBroadcast, out, work_.get(), count});
    if (routes_.across) Convert(out, DType::kUInt8, work_.get(), DType::kUInt8, count);
  }

  void Broadcast(const Collective& c) {
    const bool is_root = c.root == routes_.all.rank;
    const std::size_t total = c.count * SizeOf(c.dtype);
    for (std::size_t done = 0; done < total; done += kPieceBytes) {
      const std::size_t bytes = std::min(kPieceBytes, total - done);
      const int sender = PassToSender(c.root, is_root ? c.in + done : nullptr, bytes);
      if (routes_.across) BroadcastAcross(bytes, sender);
      HandOut(is_root ? work_.get() : c.out + done, bytes);
    }
  }

  // Puts the root's `bytes` in the work_ of the rank that sends for it, and returns that one's
  // number among the senders.
  int PassToSender(int root, const std::byte* in, std::size_t bytes) {
    if (in != nullptr && routes_.across) std::memcpy(work_.get(), in, bytes);
    if (!relayed()) return root;
    const auto has_root = [&](const std::vector<int>& ranks) {
      return std::ranges::binary_search(ranks, root);
    };
    const auto machine = std::ranges::find_if(routes_.machines, has_root);
    const auto index = static_cast<int>(std::ranges::find(*machine, root) - machine->begin());
    if (index > 0 && routes_.local->Has(root)) {
      Within({.operation = Operation::kBroadcast,
              .out = work_.get(),
              .in = in,
              .count = static_cast<std::int64_t>(bytes),
              .root = index});
    }
    return static_cast<int>(machine - routes_.machines.begin());
  }

  void BroadcastAcross(std::size_t bytes, int sender) {
    const GroupCallbacks& calls = *routes_.across;
    if (calls.broadcast) {
      if (relayed()) GatherAcross(0);  // A broadcast has no room for the receivers' statuses.
      return RunOnWork([&] { calls.broadcast(work_.get(), bytes, sender); });
    }
    // An integer sum to which the other senders add zeros keeps every bit.
    const std::size_t given = calls.rank == sender ? bytes : 0;
    const std::size_t words = DivideUp<std::size_t>(bytes, 4);
    std::memset(work_.get() + given, 0, words * 4 - given);
    ReduceAcross(static_cast<std::int64_t>(words), DType::kInt32, ReduceOp::kSum);
  }

  void AllToAll(const Collective& c) {
    const int rank = routes_.all.rank;
    const PartSizes& sizes = *c.sizes;
    if (routes_.all.send) {
      AllToAllInPairs(c, *routes_.channel, rank, called_);
    } else {
      AllToAllByGathering(
          c, rank, kPieceBytes,
          [&](void* all, const void* mine, std::size_t bytes) { AllGather(all, mine, bytes); });
    }
    if (const std::size_t bytes = sizes.Bytes(rank, rank); bytes > 0) {
      std::memcpy(c.out + sizes.OutputOffset(rank, rank), c.in + sizes.InputOffset(rank, rank),
                  bytes);
    }
  }

  void ReduceAcross(std::int64_t count, DType dtype, ReduceOp op) {
    const GroupCallbacks& calls = *routes_.across;
    if (const auto as = SummableAs(dtype); as && op == ReduceOp::kSum && calls.all_reduce_sum) {
      return SumAcross(count, *as);
    }
    const auto step =
        static_cast<std::int64_t>((kBufferBytes / calls.size - kStatusBytes) / SizeOf(dtype));
    std::vector<const void*> sources(calls.size);
    for (std::int64_t done = 0; done < count; done += step) {
      const std::int64_t piece = std::min(step, count - done);
      const std::size_t bytes = piece * SizeOf(dtype);
      void* const mine = work_.get() + done * SizeOf(dtype);
      std::memcpy(sent_.get(), mine, bytes);
      GatherAcross(bytes);
      for (int sender = 0; sender < calls.size; ++sender) {
        sources[sender] = &gathered_[sender * (bytes + kStatusBytes)];
      }
      kernels::cpu::Reduce({&mine, 1}, sources, piece, dtype, FoldOf(op));
    }
  }

  NetworkTransports routes_;
  Operation called_ = Operation::kBarrier;
  bool lost_neighbour_ = false;  // The group is then closed.
  // Uninitialised, so a page takes memory only once it is used.
  const std::shared_ptr<std::byte[]> work_{new std::byte[kBufferBytes]};
  const std::unique_ptr<std::byte[]> sent_{new std::byte[kBufferBytes]};
  const std::unique_ptr<std::byte[]> gathered_{new std::byte[kBufferBytes]};
};

}  // namespace

std::unique_ptr<HostTransport> MakeNetworkTransport(NetworkTransports routes) {
  return std::make_unique<NetworkTransport>(std::move(routes));
}

void CallEngine(int rank, std::chrono::milliseconds timeout, FunctionRef<void()> call) {
  const auto start = std::chrono::steady_clock::now();
  const auto is_late = [&] {
    return floor<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start) >= timeout;
  };
  const auto fail = [&](bool timed_out, std::string_view cause) {
    Fail(timed_out ? ErrorCode::kExecutionTimeout : ErrorCode::kExternal, "A group's callback ",
         timed_out ? "timed out" : "failed", " on rank ", rank, ": ", cause);
  };
  try {
    call();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kExternal || !is_late()) throw;
    fail(true, error.what());
  } catch (const std::system_error& error) {
    fail(error.code() == std::errc::timed_out || is_late(), error.what());
  } catch (const std::exception& error) {
    fail(is_late(), error.what());
  } catch (...) {
    fail(is_late(), "it threw an exception that is not a std::exception.");
  }
}

}  // namespace paddle_lite::distributed
