#include "framework/distributed/group/stream_order.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <functional>
#include <list>
#include <thread>

#include "framework/distributed/group/run_collective.h"
#include "framework/distributed/local/interrupt.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

namespace {

// Of the calls before its own, a rank lists this many to the others: the latest, one for a group.
constexpr std::size_t kMostListed = 32;
using CallIds = std::array<std::uint64_t, kMostListed>;

constexpr std::uint64_t kNoPosition = UINT64_MAX;

struct CallInProgress {
  std::uint64_t id;  // The same on every rank.
  const Group& group;
  Operation operation;
  const Timeline* stream;
  std::thread::id thread = std::this_thread::get_id();
  std::uint64_t position = kNoPosition;
};

// A forked child has lost CUDA, and never comes here.
struct CallOrder {
  std::mutex mutex;
  std::condition_variable left;
  std::list<CallInProgress> calls;
  std::vector<std::weak_ptr<const LastQueued>> groups;
  std::uint64_t positions = 0;
};

CallOrder& TheCallOrder() {
  static constinit Lazy<CallOrder> lazy;
  return lazy.Get([] { return new CallOrder; });
}

std::string Describe(const CallInProgress& call) {
  const Group& group = call.group;
  constexpr int kMostNamed = 8;  // So that the whole message reaches the other ranks.
  const int named = std::min(group.local()->size(), kMostNamed);
  std::string ranks;
  for (int rank = 0; rank < named; ++rank)
    ranks += StrCat(rank == 0 ? "" : ", ", group.local()->name(rank));
  return StrCat(NameOf(call.operation), " on group ", group.number(), " (ranks ", ranks,
                named == group.size() ? ")" : " and others)");
}

// One call, from its beginning until it has queued its work.
class OrderedCall {
 public:
  OrderedCall(Group& group, Operation operation, const Stream& stream) : group_(group) {
    const Timeline* const timeline = TimelineOf(stream).get();
    const std::lock_guard lock(order_.mutex);
    shares_stream_ = std::ranges::any_of(
        order_.calls, [&](const CallInProgress& other) { return other.stream == timeline; });
    has_other_groups_ = order_.groups.size() > 1;
    call_ = order_.calls.insert(order_.calls.end(),
                                {group.device_calls().next_id(), group, operation, timeline});
  }
  OrderedCall(const OrderedCall&) = delete;
  OrderedCall& operator=(const OrderedCall&) = delete;
  ~OrderedCall() {
    const std::lock_guard lock(order_.mutex);
    order_.calls.erase(call_);
    order_.left.notify_all();
  }

  bool shares_stream() const { return shares_stream_; }
  bool has_other_groups() const { return has_other_groups_; }

  void TakePosition() {
    const std::lock_guard lock(order_.mutex);
    call_->position = ++order_.positions;
    group_.device_calls().Advance({call_->id, call_->stream, call_->position});
  }

  // Collective.
  void CompareOrders() const {
    const CallIds mine = Before();
    std::vector<CallIds> all(group_.size());
    group_.host_transport().Run({.operation = Operation::kAllGather,
                                 .out = reinterpret_cast<std::byte*>(all.data()),
                                 .in = reinterpret_cast<const std::byte*>(mine.data()),
                                 .count = sizeof(CallIds)},
                                nullptr, nullptr);
    FailTogether(group_, call_->operation, [&] { RefuseIfAnyIsAfter(all); });
  }

  void Await() const {
    const auto is_ahead = [&](const CallInProgress& other) {
      // A call that an application's callback makes cannot wait for the one that it interrupted.
      return other.stream == call_->stream && other.position < call_->position &&
             other.thread != call_->thread;
    };
    std::unique_lock lock(order_.mutex);
    if (std::ranges::none_of(order_.calls, is_ahead)) return;
    for (WaitTimer timer;;) {
      const auto ahead = std::ranges::find_if(order_.calls, is_ahead);
      if (ahead == order_.calls.end()) return;
      if (timer.Reached(group_.options().timeout)) {
        Fail(ErrorCode::kExecutionTimeout, Describe(*call_), " waited ",
             group_.options().timeout.count(), " ms for ", Describe(*ahead),
             ", which is before it on their stream. Make both calls from one thread.");
      }
      if (order_.left.wait_for(lock, WaitTimer::kPollInterval) != std::cv_status::timeout) continue;
      lock.unlock();
      group_.health().CheckOpen();
      if (Interrupted()) Fail(ErrorCode::kUnavailable, "It was interrupted.");
      lock.lock();
    }
  }

 private:
  CallIds Before() const {
    std::vector<LastQueued> before;
    const std::lock_guard lock(order_.mutex);
    for (const std::weak_ptr<const LastQueued>& group : order_.groups) {
      const std::shared_ptr<const LastQueued> last = group.lock();
      if (last && last->stream == call_->stream && last->position < call_->position) {
        before.push_back(*last);
      }
    }
    std::ranges::sort(before, std::greater(), &LastQueued::position);
    CallIds ids = {};
    for (std::size_t i = 0; i < std::min(before.size(), ids.size()); ++i) ids[i] = before[i].id;
    return ids;
  }

  void RefuseIfAnyIsAfter(std::span<const CallIds> before) const {
    const std::lock_guard lock(order_.mutex);
    for (const CallInProgress& other : order_.calls) {
      if (other.stream != call_->stream || other.position <= call_->position) continue;
      for (int rank = 0; rank < group_.size(); ++rank) {
        if (std::ranges::find(before[rank], other.id) == before[rank].end()) continue;
        Fail(ErrorCode::kPreconditionNotMet, Describe(*call_), " comes before ", Describe(other),
             " on one stream, but rank ", rank,
             " of the first has them in the other order, so neither could run. Make both calls "
             "from one thread, or give each group its own stream unless NCCL serves them. (A rank "
             "numbers its groups as it makes them.)");
      }
    }
  }

  CallOrder& order_ = TheCallOrder();
  Group& group_;
  std::list<CallInProgress>::iterator call_;
  bool shares_stream_ = false;
  bool has_other_groups_ = false;
};

// Collective. The ranks start the ids of their calls from one random number.
void StartSequence(Group& group) {
  std::uint64_t first_id = std::hash<std::string>()(group.local()->id());
  auto* const bytes = reinterpret_cast<std::byte*>(&first_id);
  group.host_transport().Run({Operation::kBroadcast, bytes, bytes, sizeof(first_id)}, nullptr,
                             nullptr);
  std::weak_ptr<const LastQueued> latest = group.device_calls().Start(first_id);
  CallOrder& order = TheCallOrder();
  const std::lock_guard lock(order.mutex);
  std::erase_if(order.groups, [](const auto& last) { return last.expired(); });
  order.groups.push_back(std::move(latest));
}

}  // namespace

void AgreeAndQueue(Group& group, Announcement announcement, const Stream& stream,
                   FunctionRef<void()> queue) {
  if (!group.device_calls().started()) {
    Agree(group, announcement);
    RunFailingOnAllOrNone(group, [&] { group.device().Connect(group, stream.place()); });
    StartSequence(group);
  }
  OrderedCall call(group, announcement.signature.operation, stream);
  announcement.shares_stream = call.shares_stream();
  bool any_shares_stream = false;
  RunOnHost(group, {.any_shares_stream = &any_shares_stream}, announcement);
  call.TakePosition();
  if (any_shares_stream) call.CompareOrders();
  call.Await();
  // Another group's call may need this stream's earlier work. A late event would make it wait for
  // this call too, in an order that no position shows. See Note [Tickets].
  if (call.has_other_groups()) TimelineOf(stream)->Mark();
  queue();
}

}  // namespace paddle_lite::distributed
