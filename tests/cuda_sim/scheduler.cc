#include "tests/cuda_sim/scheduler.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "tests/cuda_sim/errors.h"

namespace cuda_sim {
namespace {

// A program may wait for a host function with no CUDA call, so one runs unasked after this long.
constexpr std::chrono::milliseconds kHostFunctionDelay(200);

// How long spinning work rests between turns: briefly at first, and longer while nothing happens.
constexpr std::chrono::microseconds kShortestRest(50);
constexpr std::chrono::microseconds kLongestRest(2000);

constexpr unsigned kMaxStepsPerPoll = 4;

}  // namespace

void Scheduler::Submit(Actor actor, Operation operation, Clock& clock) {
  const bool is_host_function = operation.host_function;
  const bool takes_turns = operation.turn != nullptr;
  Task task = races_.Submit(operation.name, actor, clock, operation.accesses);
  Require(!races_.raced(), halted_, "the operation races with another");
  if (log) log->push_back({operation.name, actor.stream, task.work->serial, clock});
  clock[actor.stream] = task.work->serial;
  queues_[actor.stream].push_back({std::move(operation), std::move(task)});
  if (takes_turns) {
    Join(turns_, clock);
    wake_turns_.notify_one();
    if (!std::exchange(serving_turns_, true)) std::thread([this] { ServeTurns(); }).detach();
  }
  if (!is_host_function) return;
  if (host_functions_.empty()) wake_server_.notify_one();
  Join(host_functions_, clock);
  if (!std::exchange(serving_, true)) std::thread([this] { ServeHostFunctions(); }).detach();
}

void Scheduler::Join(Clock& clock, const Clock& other) const {
  for (const auto& [stream, serial] : other) clock[stream] = std::max(clock[stream], serial);
  std::erase_if(
      clock, [this](const auto& entry) { return races_.HostFollows(entry.first, entry.second); });
}

void Scheduler::Wait(Clock clock) {
  const auto wait = waits_.insert(waits_.end(), std::move(clock));
  while (halted_ == cudaSuccess && !Reached(*wait)) {
    if (!Step(*wait)) progress_.wait(mutex_);
  }
  if (halted_ == cudaSuccess) Observe(*wait);
  waits_.erase(wait);
  Require(halted_ == cudaSuccess, halted_, "the device failed during the wait");
}

void Scheduler::AwaitSpinningWork() {
  const Clock spinning = turns_;
  while (halted_ == cudaSuccess && !Reached(spinning)) progress_.wait(mutex_);
}

bool Scheduler::Poll(const Clock& clock) {
  if (Reached(clock)) {
    Observe(clock);
    return true;
  }
  for (auto steps = 1 + random_() % kMaxStepsPerPoll; steps > 0; --steps) Step(clock);
  return false;
}

void Scheduler::Observe(const Clock& clock) {
  races_.Observe(clock);
  memory_.ForEachFile(&SharedFile::Settle);
}

void Scheduler::Resume(StreamId stream) {
  stalls_.erase(stream);
  progress_.notify_all();
}

int Scheduler::BlockedThreads() const {
  return static_cast<int>(std::ranges::count_if(waits_, [this](const Clock& clock) {
    return std::ranges::any_of(clock, [this](const auto& at) { return Held(at.first, at.second); });
  }));
}

void Scheduler::Halt(cudaError_t error) {
  halted_ = error;
  progress_.notify_all();
}

void Scheduler::Abandon() {
  for (auto& [stream, queue] : queues_) {
    for (Queued& queued : queue) {
      if (!queued.started) queued.operation = {queued.operation.name, {}, [] {}};
    }
  }
}

bool Scheduler::Finished(StreamId stream, std::uint64_t serial) const {
  const auto queue = queues_.find(stream);
  return queue == queues_.end() || queue->second.front().task.work->serial > serial;
}

bool Scheduler::Held(StreamId stream, std::uint64_t serial) const {
  const auto stall = stalls_.find(stream);
  return stall != stalls_.end() && serial >= stall->second;
}

bool Scheduler::Reached(const Clock& clock) const {
  return std::ranges::all_of(clock,
                             [this](const auto& at) { return Finished(at.first, at.second); });
}

// Starts one of the operations that `clock` includes, if any can start.
bool Scheduler::Step(const Clock& clock) {
  std::vector<StreamId> ready;
  for (const auto& [stream, serial] : clock) {
    if (Finished(stream, serial)) continue;
    const Queued& next = queues_.at(stream).front();
    if (!next.started && !Held(stream, next.task.work->serial) && Reached(next.task.after))
      ready.push_back(stream);
  }
  if (ready.empty() || halted_ != cudaSuccess) return false;

  // Work that goes on spinning is no progress, so another stream is tried.
  for (; !ready.empty(); ready.pop_back()) {
    std::swap(ready[random_() % ready.size()], ready.back());
    if (Start(ready.back())) return true;
  }
  return false;
}

bool Scheduler::Start(StreamId stream) {
  Queued& next = queues_.at(stream).front();
  if (next.operation.turn) {
    if (!next.operation.turn()) return false;
    Retire(stream);
    return true;
  }
  next.started = true;
  if (next.operation.host_function) {
    calls_.push_back(stream);
    wake_server_.notify_one();
  } else {
    next.operation.body();
    Retire(stream);
  }
  return true;
}

void Scheduler::Retire(StreamId stream) {
  std::deque<Queued>& queue = queues_.at(stream);
  for (const Access access : queue.front().operation.accesses) {
    races_.Touch(access.range, access.kind);
  }
  races_.Finish(queue.front().task);
  queue.pop_front();
  if (queue.empty()) queues_.erase(stream);
  progress_.notify_all();
}

// As in CUDA, host functions run one at a time on a thread of the runtime's, so one that blocks
// does not block a thread that only polls.
void Scheduler::ServeHostFunctions() {
  const tsan::Hidden hidden;
  const std::lock_guard lock(mutex_);
  Clock due_next;
  Clock overdue;
  auto deadline = std::chrono::steady_clock::now();
  while (true) {
    if (!calls_.empty()) {
      const StreamId stream = calls_.front();
      calls_.pop_front();
      const Queued& call = queues_.at(stream).front();  // Stays put until it is retired.
      mutex_.unlock();
      RaceChecker::CallHostFunction(call.task, call.operation.body);
      mutex_.lock();
      Retire(stream);
    } else if (Reached(host_functions_)) {
      host_functions_.clear();
      wake_server_.wait(mutex_);
    } else if (const auto now = std::chrono::steady_clock::now(); now >= deadline) {
      overdue = std::exchange(due_next, host_functions_);
      deadline = now + kHostFunctionDelay;
    } else if (!Step(overdue)) {
      wake_server_.wait_until(mutex_, deadline);
    }
  }
}

void Scheduler::ServeTurns() {
  const tsan::Hidden hidden;
  const std::lock_guard lock(mutex_);
  for (auto rest = kShortestRest;;) {
    if (Reached(turns_)) {
      turns_.clear();
      wake_turns_.wait(mutex_);
      rest = kShortestRest;
    } else if (Step(turns_)) {
      rest = kShortestRest;
    } else {
      wake_turns_.wait_for(mutex_, rest);
      rest = std::min(rest * 5 / 4, kLongestRest);
    }
  }
}

}  // namespace cuda_sim
