// A save that the ranks have agreed on, from its snapshot to its commit.
//
// Each rank compares its replicas, writes its files and tells the others of them, and then the
// first rank commits. The calling thread does as much of that as needs the application's tensors,
// and a thread of the job's own does the rest. A rank whose own work fails goes on to the next
// exchange and says so there, which ends the job on all ranks at the same step.
#pragma once

#include <cstddef>
#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/distributed/internal.h"
#include "framework/io/internal.h"
#include "framework/training/saving/layout.h"
#include "framework/training/saving/outcome.h"
#include "framework/training/saving/snapshot.h"

namespace paddle_lite::saving {

class SaveJob {
 public:
  struct Setup {
    std::filesystem::path folder;
    std::filesystem::path staging_path;
    std::unique_ptr<io::StagingFolder> staging;  // Only the first rank has it.
    // Nothing else uses it until the job has ended.
    std::optional<ProcessGroup> group;
    bool in_background;  // Otherwise the calling thread does everything.
    Layout layout;
    std::vector<Tensor> tensors;     // By part.
    std::vector<std::size_t> views;  // Each one's PartInfo::view.
    std::shared_ptr<Snapshot> snapshot;
    bool keep_snapshot;
    std::size_t available_memory;
    std::shared_ptr<Outcome> outcome;
  };

  explicit SaveJob(Setup setup);

  // Returns once the tensors may change. Any failure goes to the outcome.
  static void Start(std::unique_ptr<SaveJob> job) noexcept;

 private:
  int rank() const { return setup_.group ? setup_.group->rank() : 0; }

  void ReleaseTensors() noexcept;
  bool TakeSnapshot();
  void CompareReplicas();
  void WriteFiles();
  void Commit();
  void Finish() noexcept;

  // This rank's own work, which the next Tell throws the failure of.
  void Attempt(FunctionRef<void()> step) noexcept;
  // The same for work with exchanges, whose failure all ranks have, and which ends the job.
  void AttemptTogether(FunctionRef<void()> steps) noexcept;
  std::vector<std::string> Tell(FunctionRef<std::string()> step);

  // First, so that an exit waits for the others to go.
  const distributed::BackgroundWork work_;
  Setup setup_;
  bool has_compared_ = false;
  bool has_written_ = false;
  io::Manifest own_files_;
  std::exception_ptr own_failure_;
  std::exception_ptr failure_;
  std::vector<Descriptor> old_files_;  // Closed after the outcome is known, since that is slow.
};

}  // namespace paddle_lite::saving
