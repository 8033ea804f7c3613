#include "framework/ops/dispatch/index_checks.h"

#include <array>
#include <atomic>
#include <list>
#include <mutex>
#include <utility>

namespace paddle_lite {
namespace {

// A BadIndex in host memory that a device can write.
struct ReportSlot {
  bool IsIdle() const { return StreamPoint{stream.lock(), last_use}.IsDone(); }

  kernels::BadIndex* on_host = nullptr;
  kernels::BadIndex* on_device = nullptr;
  // Weak, since a stream keeps outcomes. The kernel's operands keep it while the kernel may run.
  std::weak_ptr<Timeline> stream = {};
  Ticket last_use = 0;
};

// Lists, so that giving a slot back allocates nothing.
using ReportSlots = std::list<ReportSlot>;

// A device's slots that no IndexStatus has, the oldest first. It needs ProcessLock::kLeaf.
ReportSlots& SpareSlots(int device) {
  static constinit std::array<Lazy<ReportSlots>, cuda::kMaxDevices> spare;
  return spare[device].Get([] { return new ReportSlots; });
}

// Their memory is kept for good, since unpinning it would wait for the device.
ReportSlots MakeSlots(int device) {
  // More than the launches that CUDA queues for a stream, in whole pages of any size.
  constexpr std::size_t kBytes = 64 * kKiB;
  struct alignas(kBytes) Page {
    std::array<kernels::BadIndex, kBytes / sizeof(kernels::BadIndex)> reports;
  };
  auto page = std::make_unique<Page>();
  ReportSlots slots(page->reports.size());
  auto* on_device =
      static_cast<kernels::BadIndex*>(cuda::MapHostMemory(device, page.get(), sizeof(Page)));
  kernels::BadIndex* on_host = page.release()->reports.data();
  for (ReportSlot& slot : slots) slot = {on_host++, on_device++};
  return slots;
}

// Makes `taken` one slot that no kernel will write any more.
void TakeSlot(int device, ReportSlots& taken) {
  ReportSlots& spare = SpareSlots(device);
  std::unique_lock lock(ProcessMutex(ProcessLock::kLeaf));
  if (!spare.empty()) taken.splice(taken.end(), spare, spare.begin());
  lock.unlock();
  if (taken.empty() || !taken.front().IsIdle()) {
    ReportSlots made = MakeSlots(device);
    lock.lock();
    spare.splice(spare.end(), taken);
    taken.splice(taken.end(), made, made.begin());
    spare.splice(spare.begin(), made);
    lock.unlock();
  }
  *taken.front().on_host = {};
}

Error BadIndexError(std::int64_t index, std::int64_t bound) {
  return {ErrorCode::kOutOfRange,
          StrCat("IndexSelect or IndexCopy was given index ", index, " for a dimension of ", bound,
                 ". An index is 0 or more, and less than that.")};
}

constinit std::atomic<std::uint64_t> statuses_made{0};
constinit thread_local GraphIndexChecks* graph_in_capture = nullptr;

}  // namespace

// Of a chain of calls on one stream, each of which reads what the one before wrote.
class IndexStatus final : public QueuedWorkStatus {
 public:
  explicit IndexStatus(const std::shared_ptr<Timeline>& stream)
      : QueuedWorkStatus(StrCat("index ", ++statuses_made)), device_(stream->stream().device) {
    TakeSlot(device_, slot_);
    slot_.front().stream = stream;
  }
  ~IndexStatus() override {
    ReportSlot& slot = slot_.front();
    if (const std::shared_ptr<Timeline> stream = slot.stream.lock()) slot.last_use = stream->Now();
    ReportSlots& spare = SpareSlots(device_);
    const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
    spare.splice(spare.end(), slot_);
  }
  IndexStatus(const IndexStatus&) = delete;
  IndexStatus& operator=(const IndexStatus&) = delete;

  bool HasFailed(std::uint64_t number) const override {
    const std::uint64_t first = std::atomic_ref(slot_.front().on_host->call).load();
    return first != 0 && first <= number;
  }
  Error Why() override {
    kernels::BadIndex& found = *slot_.front().on_host;
    return BadIndexError(std::atomic_ref(found.index).load(), found.bound);
  }

  // Adds a call after `number`, unless the chain already has one, or is on another stream.
  bool TryExtend(std::uint64_t number, const std::shared_ptr<Timeline>& stream) {
    return slot_.front().stream.lock() == stream &&
           last_.compare_exchange_strong(number, number + 1);
  }
  kernels::BadIndexReport ReportOf(std::uint64_t number) const {
    return {slot_.front().on_device, number};
  }

 private:
  const int device_;
  ReportSlots slot_;
  std::atomic<std::uint64_t> last_{1};
};

namespace {

// A call fails with whatever it reads, so it can go on with that work's chain. A tensor that is
// updated again and again then has one mark, not one for each call that is still queued.
std::pair<std::shared_ptr<IndexStatus>, std::uint64_t> StatusFor(
    const std::shared_ptr<Timeline>& timeline, std::span<const WorkOutcome> read) {
  for (const WorkOutcome& earlier : read) {
    auto status = std::dynamic_pointer_cast<IndexStatus>(earlier.source);
    if (status != nullptr && status->TryExtend(earlier.number, timeline)) {
      return {std::move(status), earlier.number + 1};
    }
  }
  return {std::make_shared<IndexStatus>(timeline), 1};
}

}  // namespace

void RunWithIndexChecks(const Stream& stream, std::span<const Operand> operands,
                        FunctionRef<void(kernels::BadIndexReport)> work) {
  if (CapturedTensors* captured = CapturedTensors::OfThisThread()) {
    captured->Add(stream, operands, CapturedStep::kOursWithIndices);
    return work(graph_in_capture->ReportInGraph(stream));
  }
  const std::shared_ptr<Timeline>& timeline = TimelineOf(stream);
  const auto chain = StatusFor(timeline, OutcomesRead(operands));
  RunOnStream(stream, operands, [&] { work(chain.first->ReportOf(chain.second)); });
  const WorkOutcome outcome = WorkOutcome::OfLast(chain.first, chain.second, timeline);
  MarkWritten(operands, {&outcome, 1});
}

void FailAsBadIndex(std::int64_t index, std::int64_t bound) { throw BadIndexError(index, bound); }

GraphIndexChecks::Collecting::Collecting(GraphIndexChecks& checks) { graph_in_capture = &checks; }

GraphIndexChecks::Collecting::~Collecting() { graph_in_capture = nullptr; }

kernels::BadIndexReport GraphIndexChecks::ReportInGraph(const Stream& stream) {
  if (status_ == nullptr) status_ = std::make_shared<IndexStatus>(TimelineOf(stream));
  return status_->ReportOf(1);
}

std::optional<WorkOutcome> GraphIndexChecks::EndLaunch(const Stream& stream,
                                                       std::span<const WorkOutcome> read) const {
  if (status_ == nullptr) return std::nullopt;
  const auto [status, number] = StatusFor(TimelineOf(stream), read);
  kernels::gpu::ForwardBadIndex(status_->ReportOf(1).to, status->ReportOf(number), stream);
  return WorkOutcome::OfLast(status, number, TimelineOf(stream));
}

}  // namespace paddle_lite
