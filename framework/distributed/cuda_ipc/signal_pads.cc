#include "framework/distributed/cuda_ipc/signal_pads.h"

#include "platform/internal.h"

namespace paddle_lite::distributed {

using kernels::gpu::kMaxRanks;
using kernels::gpu::SignalPlan;

SignalPads::SignalPads(const std::shared_ptr<LocalRanks>& local, int device) : local_(local) {
  if (local->size() > kMaxRanks) {
    Fail(ErrorCode::kUnimplemented, "At most ", kMaxRanks, " ranks can share device memory, not ",
         local->size(), ". Use subgroups, or --collective_backend=nccl.");
  }
  local->FailTogether([&] {
    kernels::gpu::LoadCollectiveKernels(device);
    watchdog_ = KernelWatchdog::Of(local, device);
    block_ = SharedBlock::Make(device, sizeof(Pad));
    Timeline apart(device);  // The others may be busy, or waiting for a rank.
    cuda::QueueMemset(apart.stream(), block_->data(), 0, sizeof(Pad));
    apart.Wait(apart.Now());
  });
  mappings_ = SharedBlock::Share(*local, device, block_.get(), block_->data(), sizeof(Pad));
  for (const std::shared_ptr<Storage>& mapping : mappings_) {
    pads_.push_back(reinterpret_cast<Pad*>(mapping ? mapping->data() : block_->data()));
  }
}

SignalPads::~SignalPads() {
  for (const StreamPoint& point : in_flight_) {
    try {
      if (!cuda::IsGone()) point.Wait();
    } catch (const std::exception& error) {
      Log(LogLevel::kError, error.what());
    }
  }
}

// Puts and waits need no order among streams: each number can only follow the one before.
// Ranks may queue their own signals in any order, unlike their collectives.
WorkOutcome SignalPads::ForApplication(WorkOutcome queued, const Stream& stream) {
  NoteWaitForRanks(stream, /*for_signal=*/true);
  return queued;
}

WorkOutcome SignalPads::Put(const PeerBuffers::Signal& signal) {
  SignalPlan plan = watchdog_->Plan(SignalKind::kPut, signal.channel, signal.timeout);
  Pad& theirs = *pads_[signal.rank];
  plan.steps[signal.rank] = {&theirs.taken[signal.channel][local_->rank()],
                             &theirs.put[signal.channel][local_->rank()], nullptr};
  const std::lock_guard lock(mutex_);
  std::uint32_t& puts = channels_[signal.channel].puts[signal.rank];
  plan.before_value = puts;
  return ForApplication(Queue(plan, puts, signal.stream), signal.stream);
}

WorkOutcome SignalPads::Wait(const PeerBuffers::Signal& signal) {
  SignalPlan plan = watchdog_->Plan(SignalKind::kWait, signal.channel, signal.timeout);
  Pad& own = *pads_[local_->rank()];
  plan.steps[signal.rank] = {&own.put[signal.channel][signal.rank],
                             &own.taken[signal.channel][signal.rank], nullptr};
  const std::lock_guard lock(mutex_);
  std::uint32_t& waits = channels_[signal.channel].waits[signal.rank];
  plan.before_value = waits + 1;
  return ForApplication(Queue(plan, waits, signal.stream), signal.stream);
}

WorkOutcome SignalPads::Barrier(const PeerBuffers::Signal& signal) {
  const SignalPlan plan = watchdog_->Plan(SignalKind::kBarrier, signal.channel, signal.timeout);
  return ForApplication(Meet(plan, signal.channel, signal.stream), signal.stream);
}

WorkOutcome SignalPads::BarrierIn(Operation operation, const Stream& stream) {
  return Meet(
      watchdog_->Plan(SignalKind::kCollective, static_cast<int>(operation), local_->timeout()), 0,
      stream);
}

WorkOutcome SignalPads::Meet(SignalPlan plan, int channel, const Stream& stream) {
  const int self = local_->rank();
  for (int rank = 0; rank < local_->size(); ++rank) {
    if (rank == self) continue;
    plan.steps[rank] = {nullptr, &pads_[rank]->arrived[channel][self],
                        &pads_[self]->arrived[channel][rank]};
  }
  const std::shared_ptr<Timeline>& timeline = TimelineOf(stream);
  const std::lock_guard lock(mutex_);
  StreamPoint& last = channels_[channel].last_barrier;
  if (!last.KnownDone()) timeline->WaitFor(*last.timeline, last.ticket);
  WorkOutcome outcome = Queue(plan, channels_[channel].barriers, stream);
  last = {timeline, timeline->Now()};
  return outcome;
}

WorkOutcome SignalPads::Queue(SignalPlan& plan, std::uint32_t& count, const Stream& stream) {
  plan.value = count + 1;
  kernels::gpu::Signal(plan, stream);
  ++count;
  WaitForAtEnd(stream);
  return watchdog_->OutcomeOf(plan, stream);
}

void SignalPads::WaitForAtEnd(const Stream& stream) {
  const std::shared_ptr<Timeline>& timeline = TimelineOf(stream);
  const std::lock_guard lock(mutex_);
  std::erase_if(in_flight_, [&](const StreamPoint& point) {
    return point.timeline == timeline || point.KnownDone();
  });
  in_flight_.push_back({timeline, timeline->Now()});
  NoteWaitForRanks(stream);
}

}  // namespace paddle_lite::distributed
