#include "framework/distributed/multi_node/mpi_engine.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <set>
#include <span>
#include <thread>

#include "framework/distributed/local/subgroup_list.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using std::chrono::milliseconds;

// The most that one MPI call moves, which keeps every count far below INT_MAX. Only an all-gather
// is ever given more.
constexpr std::size_t kStageBytes = 4 * kMiB;

enum Tag { kListTag, kVerdictTag, kCreateTag, kFirstMessageTag };

constinit std::atomic<bool> used{false};
constinit std::atomic<bool> forked{false};  // After MPI was used.
constinit std::atomic<bool> abandoned_a_call{false};

[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { forked = used.load(); });

bool Ask(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

// Why this thread may not call MPI now, or null.
const char* WhyNoMpi() {
  if (forked) return "this process was forked from the one that started it";
  if (Ask(MPI_Finalized)) return "it has been finalised";
  if (!Ask(MPI_Initialized)) return "it is not initialised. Call MPI_Init first";
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level < MPI_THREAD_SERIALIZED && !Ask(MPI_Is_thread_main)) {
    return "it was initialised for its main thread only. Ask MPI_Init_thread for more";
  }
  return nullptr;
}

void RequireMpi() {
  if (const char* why = WhyNoMpi()) Fail(ErrorCode::kUnavailable, "Cannot use MPI: ", why, ".");
  used = true;
}

void Check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  Fail(ErrorCode::kExternal, call, " failed: ", text.data(), ".");
}

// Note [Abandoned calls]: MPI cannot cancel a collective, so one that we stop waiting for may still
// touch its arguments during any later MPI call. Hence MPI sees only memory inside a Communicator,
// and one that has abandoned a call is never destroyed. A sum and a broadcast need no copy there,
// since GroupCallbacks promises the same of their data.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  explicit Communicator(milliseconds timeout) : timeout_(timeout) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() {
    if (handle_ != MPI_COMM_NULL && WhyNoMpi() == nullptr) MPI_Comm_free(&handle_);
  }

  NetworkEngine Duplicate(MPI_Comm original) {
    MPI_Comm_rank(original, &rank_);
    FinishCollective(MPI_Comm_idup(original, &handle_, &request_), "MPI_Comm_idup");
    return Start();
  }

 private:
  NetworkEngine Start() {
    Check(MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    Check(MPI_Comm_rank(handle_, &rank_), "MPI_Comm_rank");
    Check(MPI_Comm_size(handle_, &size_), "MPI_Comm_size");
    const auto self = shared_from_this();
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    return {.backend = CollectiveBackend::kMpi,
            .calls = {.rank = rank_,
                      .size = size_,
                      .all_gather = std::bind_front(&Communicator::AllGather, self),
                      .all_reduce_sum = std::bind_front(&Communicator::Sum, self),
                      .thread_safe = level == MPI_THREAD_MULTIPLE,
                      .broadcast = std::bind_front(&Communicator::Broadcast, self),
                      .send = std::bind_front(&Communicator::Send, self),
                      .recv = std::bind_front(&Communicator::Recv, self)},
            .subgroup = std::bind_front(&Communicator::Subgroup, self)};
  }

  // Whether `done` came true in time. `watch` is called now and then.
  static bool Poll(FunctionRef<bool()> done, milliseconds timeout, FunctionRef<void()> watch) {
    constexpr milliseconds kYieldFor(20);
    WaitTimer timer;
    for (milliseconds next_watch = kYieldFor; !done();) {
      const auto waited = duration_cast<milliseconds>(timer.Elapsed());
      if (waited >= timeout) return false;
      if (waited >= next_watch) {
        watch();
        next_watch = waited + WaitTimer::kPollInterval;
      }
      // MPI moves data only while it is polled, so sleep only when a rank must be late.
      if (waited < kYieldFor) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
    return true;
  }

  // See Note [Abandoned calls].
  void Abandon() {
    const std::lock_guard lock(mutex_);
    kept_ = shared_from_this();
    abandoned_a_call = true;
  }

  // `peer` is a rank that the call needs, or -1.
  [[noreturn]] void FailLate(std::string_view call, milliseconds timeout, int peer) {
    Abandon();
    Fail(ErrorCode::kExecutionTimeout, "Rank ", rank_, " waited ", timeout.count(), " ms in ", call,
         " for ", peer < 0 ? "a rank that MPI does not name" : StrCat("rank ", peer),
         ". Check that every rank makes the call, or raise GroupOptions::timeout.");
  }

  // Waits for the call that returned `status`. `peer` is as for FailLate.
  void Finish(int status, const char* call, MPI_Request& request, int peer) {
    const auto done = [&] {
      int flag = 0;
      if (status == MPI_SUCCESS) status = MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
      return status != MPI_SUCCESS || flag != 0;
    };
    if (!Poll(done, timeout_, [] {})) FailLate(call, timeout_, peer);
    if (status != MPI_SUCCESS) Abandon();
    Check(status, call);
  }
  void FinishCollective(int status, const char* call) { Finish(status, call, request_, -1); }

  void AllGather(void* all, const void* mine, std::size_t bytes) {
    RequireMpi();
    const std::size_t step = kStageBytes / size_;
    for (std::size_t done = 0; done < bytes; done += step) {
      const std::size_t piece = std::min(step, bytes - done);
      std::memcpy(&stage_[rank_ * piece], static_cast<const std::byte*>(mine) + done, piece);
      FinishCollective(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, stage_.get(),
                                      static_cast<int>(piece), MPI_BYTE, handle_, &request_),
                       "MPI_Iallgather");
      for (int rank = 0; rank < size_; ++rank) {
        std::memcpy(static_cast<std::byte*>(all) + rank * bytes + done, &stage_[rank * piece],
                    piece);
      }
    }
  }

  // MPI_Allreduce need not give every rank the same bits. Here one rank makes each element.
  void Sum(void* data, std::size_t count, DType dtype) {
    RequireMpi();
    const std::size_t width = SizeOf(dtype);
    // Unsigned, since only their overflow is defined.
    MPI_Datatype type = IsFloating(dtype) ? (width == 4 ? MPI_FLOAT : MPI_DOUBLE)
                                          : (width == 4 ? MPI_UINT32_T : MPI_UINT64_T);
    const std::size_t share = DivideUp<std::size_t>(count, size_);
    share_starts_.resize(size_);
    share_counts_.resize(size_);
    for (int rank = 0; rank < size_; ++rank) {
      const std::size_t start = std::min(count, rank * share);
      share_starts_[rank] = static_cast<int>(start);
      share_counts_[rank] = static_cast<int>(std::min(share, count - start));
    }
    FinishCollective(MPI_Ireduce_scatter(data, stage_.get(), share_counts_.data(), type, MPI_SUM,
                                         handle_, &request_),
                     "MPI_Ireduce_scatter");
    FinishCollective(
        MPI_Iallgatherv(stage_.get(), share_counts_[rank_], type, data, share_counts_.data(),
                        share_starts_.data(), type, handle_, &request_),
        "MPI_Iallgatherv");
  }

  void Broadcast(void* data, std::size_t bytes, int root) {
    RequireMpi();
    FinishCollective(MPI_Ibcast(data, static_cast<int>(bytes), MPI_BYTE, root, handle_, &request_),
                     "MPI_Ibcast");
  }

  // Calls `move` with memory of its own, since threads may be in several messages at once.
  void WithMessageStage(std::size_t bytes, FunctionRef<void(std::byte*, MPI_Request&)> move) {
    RequireMpi();
    std::unique_lock lock(mutex_);
    const auto stage = message_stages_.emplace(message_stages_.end(), new std::byte[bytes]);
    lock.unlock();
    MPI_Request request = MPI_REQUEST_NULL;
    move(stage->get(), request);
    lock.lock();
    message_stages_.erase(stage);
  }

  void Send(const void* data, std::size_t bytes, int to, int tag) {
    WithMessageStage(bytes, [&](std::byte* stage, MPI_Request& request) {
      std::memcpy(stage, data, bytes);
      Finish(MPI_Isend(stage, static_cast<int>(bytes), MPI_BYTE, to, kFirstMessageTag + tag,
                       handle_, &request),
             "MPI_Isend", request, to);
    });
  }

  void Recv(void* data, std::size_t bytes, int from, int tag) {
    WithMessageStage(bytes, [&](std::byte* stage, MPI_Request& request) {
      Finish(MPI_Irecv(stage, static_cast<int>(bytes), MPI_BYTE, from, kFirstMessageTag + tag,
                       handle_, &request),
             "MPI_Irecv", request, from);
      std::memcpy(data, stage, bytes);
    });
  }

  // Starts to send `message`, which must be a member, to each of `ranks` but this one.
  void StartSending(std::span<const std::byte> message, const std::vector<int>& ranks, Tag tag) {
    for (const int to : ranks) {
      if (to == rank_) continue;
      Check(MPI_Isend(message.data(), static_cast<int>(message.size()), MPI_BYTE, to, tag, handle_,
                      &sends_.emplace_back()),
            "MPI_Isend");
    }
  }

  bool AllSent() {
    int done = 0;
    Check(MPI_Testall(static_cast<int>(sends_.size()), sends_.data(), &done, MPI_STATUSES_IGNORE),
          "MPI_Testall");
    if (done != 0) sends_.clear();
    return done != 0;
  }

  // Takes a message if it has arrived, so that a wait that ends early leaves no receive behind.
  template <typename Container>
  bool TryReceive(Container& message, int from, Tag tag) {
    int arrived = 0;
    MPI_Status status;
    Check(MPI_Iprobe(from, tag, handle_, &arrived, &status), "MPI_Iprobe");
    if (arrived == 0) return false;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    message.resize(bytes / sizeof(message[0]));
    Check(MPI_Recv(message.data(), bytes, MPI_BYTE, from, tag, handle_, MPI_STATUS_IGNORE),
          "MPI_Recv");
    return true;
  }

  // The lowest rank's part of Meet. It leaves any difference between the lists in verdict_.
  void CompareLists(milliseconds timeout, FunctionRef<void()> watch) {
    std::vector<int> unheard = list_;
    std::erase(unheard, rank_);
    std::vector<int> theirs;
    const auto hear = [&](int from) {
      if (!verdict_.empty() || !TryReceive(theirs, from, kListTag)) return false;
      if (theirs != list_) {
        verdict_ = DescribeDifferentLists(rank_, FormatRanks(list_), from, FormatRanks(theirs));
      }
      return true;
    };
    const auto decided = [&] {
      std::erase_if(unheard, hear);
      return unheard.empty() || !verdict_.empty();
    };
    const std::string call = "Subgroup(" + FormatRanks(list_) + ")";
    if (!Poll(decided, timeout, watch)) FailLate(call, timeout, unheard[0]);

    std::set<int> concerned(list_.begin(), list_.end());
    concerned.insert(theirs.begin(), theirs.end());
    StartSending(std::as_bytes(std::span(verdict_)), {concerned.begin(), concerned.end()},
                 kVerdictTag);
    // After a difference, some of them may not be listening.
    constexpr milliseconds kTimeToTell(1000);
    const bool sent =
        Poll([&] { return AllSent(); }, verdict_.empty() ? timeout : kTimeToTell, [] {});
    if (!sent && verdict_.empty()) FailLate(call, timeout, -1);
  }

  // Returns once all of `ranks` have called it with the same list. MPI_Comm_create_group has no
  // form that can time out, and its behaviour with different lists is undefined.
  void Meet(const std::vector<int>& ranks, milliseconds timeout, FunctionRef<void()> watch) {
    list_ = ranks;
    verdict_.clear();
    const int lowest = std::ranges::min(ranks);
    try {
      if (rank_ == lowest) {
        CompareLists(timeout, watch);
      } else {
        StartSending(std::as_bytes(std::span(list_)), {lowest}, kListTag);
        const auto answered = [&] {
          return AllSent() && TryReceive(verdict_, lowest, kVerdictTag);
        };
        if (!Poll(answered, timeout, watch)) {
          FailLate("Subgroup(" + FormatRanks(ranks) + ")", timeout, lowest);
        }
      }
      if (!verdict_.empty()) Fail(ErrorCode::kInvalidArgument, verdict_);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      kept_ = shared_from_this();  // Messages may still be on their way.
      throw;
    }
  }

  NetworkEngine Subgroup(const std::vector<int>& ranks, milliseconds timeout,
                         FunctionRef<void()> watch) {
    RequireMpi();
    Meet(ranks, timeout, watch);
    const auto part = std::make_shared<Communicator>(timeout);
    MPI_Group everyone = MPI_GROUP_NULL;
    MPI_Group chosen = MPI_GROUP_NULL;
    Check(MPI_Comm_group(handle_, &everyone), "MPI_Comm_group");
    Check(MPI_Group_incl(everyone, static_cast<int>(ranks.size()), ranks.data(), &chosen),
          "MPI_Group_incl");
    const int status = MPI_Comm_create_group(handle_, chosen, kCreateTag, &part->handle_);
    MPI_Group_free(&chosen);
    MPI_Group_free(&everyone);
    Check(status, "MPI_Comm_create_group");
    return part->Start();
  }

  const milliseconds timeout_;
  MPI_Comm handle_ = MPI_COMM_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  int rank_ = 0;
  int size_ = 1;
  const std::unique_ptr<std::byte[]> stage_{new std::byte[kStageBytes]};
  // Of the last Sum, by rank.
  std::vector<int> share_starts_;
  std::vector<int> share_counts_;
  // Of the last Meet.
  std::vector<int> list_;
  std::string verdict_;
  std::vector<MPI_Request> sends_;
  std::mutex mutex_;  // For the last two.
  std::list<std::unique_ptr<std::byte[]>> message_stages_;
  std::shared_ptr<Communicator> kept_;  // See Note [Abandoned calls].
};

// MPI_Finalize waits for every rank. After a failure the others may never come, and leaving without
// it makes the launcher end them.
void FinalizeAtExit(int status, void* /*argument*/) {
  if (status != 0 || abandoned_a_call || WhyNoMpi() != nullptr) return;
  AnnounceMpiFinalize(/*exiting=*/true);
  MPI_Finalize();
}

// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
void WatchForFinalize() {
  const auto announce = [](MPI_Comm, int, void*, void*) {
    AnnounceMpiFinalize(/*exiting=*/false);
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  Check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, announce, &key, nullptr),
        "MPI_Comm_create_keyval");
  Check(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), "MPI_Comm_set_attr");
  MPI_Comm_free_keyval(&key);
}

}  // namespace

NetworkEngine MakeMpiEngine(MPI_Comm communicator, milliseconds timeout) {
  RequireMpi();
  int joins_two = 0;
  if (communicator != MPI_COMM_NULL) MPI_Comm_test_inter(communicator, &joins_two);
  if (communicator == MPI_COMM_NULL || joins_two != 0) {
    Fail(ErrorCode::kInvalidArgument, "A group needs an intracommunicator, not ",
         joins_two != 0 ? "an intercommunicator." : "MPI_COMM_NULL.");
  }
  int world_size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  if (world_size == 1 && communicator != MPI_COMM_SELF) CheckMpiWorld(0, 1);
  static constinit std::once_flag once;
  std::call_once(once, WatchForFinalize);
  return std::make_shared<Communicator>(timeout)->Duplicate(communicator);
}

NetworkEngine MakeMpiWorldEngine(milliseconds timeout) {
  static constinit std::once_flag once;
  std::call_once(once, [] {
    if (forked || Ask(MPI_Initialized)) return;
    int level = 0;
    Check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level), "MPI_Init_thread");
    on_exit(FinalizeAtExit, nullptr);
  });
  return MakeMpiEngine(MPI_COMM_WORLD, timeout);
}

}  // namespace paddle_lite::distributed
