// How the host learns that a device met an index out of range, without waiting for it.
//
// The kernel reports in a few bytes of host memory. The call's outputs are marked with a
// WorkOutcome that reads them, so whoever uses the outputs gets the error. See Note [Outcomes].
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "framework/kernels/internal.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {

// RunOrCapture on a CUDA stream, for work whose kernels report to what they are given.
void RunWithIndexChecks(const Stream& stream, std::span<const Operand> operands,
                        FunctionRef<void(kernels::BadIndexReport)> work);

[[noreturn]] void FailAsBadIndex(std::int64_t index, std::int64_t bound);

class IndexStatus;

// A graph's kernels report to one address at every launch, so each launch ends by passing their
// report on to an outcome of its own.
class GraphIndexChecks {
 public:
  // While it lives, `checks` takes the reports of the work that this thread captures.
  class Collecting {
   public:
    explicit Collecting(GraphIndexChecks& checks);
    ~Collecting();
    Collecting(const Collecting&) = delete;
    Collecting& operator=(const Collecting&) = delete;
  };

  // Queues that after a launch. `read` are the outcomes of what its copies by index read. The
  // result is nothing if the graph has none.
  std::optional<WorkOutcome> EndLaunch(const Stream& stream,
                                       std::span<const WorkOutcome> read) const;

  // For RunWithIndexChecks.
  kernels::BadIndexReport ReportInGraph(const Stream& stream);

 private:
  std::shared_ptr<IndexStatus> status_;  // Null if the graph has no indices.
};

}  // namespace paddle_lite
