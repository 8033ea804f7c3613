#include "framework/training/saving/saver.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <numeric>
#include <optional>
#include <utility>

#include "framework/training/saving/message.h"
#include "framework/training/saving/parts.h"
#include "framework/training/saving/save_job.h"

namespace paddle_lite::saving {
namespace {

using enum Outcome::Result;

// One rank may have far more to write than another, which a group's timeout is not meant for.
constexpr std::chrono::hours kLeastWaitForWriters(1);

// What lasts from one save to the next. Each group has one, and so has the process alone.
struct Saver {
  const int fork_depth = ForkDepth();
  std::mutex mutex;  // Held from the start of a call to its return.
  std::shared_ptr<Outcome> previous;
  std::shared_ptr<Snapshot> snapshot = std::make_shared<Snapshot>();
  std::optional<ProcessGroup> background_group;
};

// It is never destroyed: a forked child leaves its parent's as it is, perhaps locked.
Saver& SaverOfProcess() {
  static constinit std::atomic<Saver*> current{nullptr};
  Saver* saver = current;
  if (saver != nullptr && saver->fork_depth == ForkDepth()) return *saver;
  auto made = std::make_unique<Saver>();
  return current.compare_exchange_strong(saver, made.get()) ? *made.release() : *saver;
}

// The caller has the group's lock.
Saver& SaverOf(const std::optional<ProcessGroup>& group) {
  if (!group) return SaverOfProcess();
  std::shared_ptr<void>& saver = GroupAccess::Of(*group).saver();
  if (saver == nullptr) saver = std::make_shared<Saver>();
  return *static_cast<Saver*>(saver.get());
}

// The same ranks, for the job's thread. On one machine that needs none of the application's engine.
ProcessGroup MakeBackgroundGroup(const ProcessGroup& group) {
  std::vector<int> ranks(group.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  GroupOptions options = GroupAccess::Of(group).options();
  options.timeout = std::max<std::chrono::milliseconds>(options.timeout, kLeastWaitForWriters);
  if (group.local_size() == group.size()) options.backend = CollectiveBackend::kSymmetric;
  return group.Subgroup(ranks, options);
}

// Serves one call. Each step is one rank's part of an exchange, so what it throws, all do.
class SaveCall {
 public:
  SaveCall(const std::string& path, const std::vector<StatePart>& parts,
           const SaveStateOptions& options)
      : path_(path), parts_(parts), options_(options), group_(options.group) {}

  std::shared_ptr<Outcome> Run() {
    const std::vector<std::string> ranks = Exchange(group_, [&] { return Announce(); });
    const std::vector<std::string> tokens = Exchange(group_, [&] { return Plan(ranks); });
    const bool has_others = group_ && group_->size() > 1;
    if (has_others && all_allow_background_ && !all_have_background_group_) {
      saver_->background_group = MakeBackgroundGroup(*group_);
    }
    std::shared_ptr<Outcome> outcome;
    std::unique_ptr<SaveJob> job;
    Exchange(group_, [&] {
      outcome = std::make_shared<Outcome>();
      job = MakeJob(FindStaging(tokens.front()), outcome);
      return std::string();
    });
    saver_->previous = outcome;
    SaveJob::Start(std::move(job));
    return outcome;
  }

 private:
  std::string Announce() {
    saver_ = &SaverOf(group_);
    lock_ = std::unique_lock(saver_->mutex);
    if (path_.empty() || path_.find('\0') != std::string::npos) {
      Fail(ErrorCode::kInvalidArgument, "Cannot save ", Quote(path_), ": it is not a path.");
    }
    io::CompleteSaveClause(path_, [&] { own_ = Describe(parts_, options_.metadata); });
    const std::optional<ProcessGroup>& background = saver_->background_group;
    MessageWriter message;
    message.Put(saver_->previous ? saver_->previous->WaitWithoutHearing() : kSaved);
    message.Put(!group_ || GroupAccess::Of(*group_).allows_background_calls());
    message.Put(background && !distributed::IsClosed(*background));
    message.Put(options_.compare_replicas);
    PutParts(own_, message);
    state_.emplace(path_);
    // Now, before any rank on this machine has taken its snapshot.
    available_memory_ = ReadAvailableMemory("") /
                        std::max(ThisMachine().local_ranks, group_ ? group_->local_size() : 1);
    return std::move(message).Finish();
  }

  // The first rank returns its staging folder's token.
  std::string Plan(const std::vector<std::string>& announcements) {
    std::vector<RankParts> ranks;
    bool any_has_heard = false;
    for (const std::string& bytes : announcements) {
      MessageReader message(bytes);
      any_has_heard = message.Get<Outcome::Result>() == kFailedAndHeard || any_has_heard;
      all_allow_background_ = message.Get<bool>() && all_allow_background_;
      all_have_background_group_ = message.Get<bool>() && all_have_background_group_;
      if (message.Get<bool>() != options_.compare_replicas) {
        Fail(ErrorCode::kInvalidArgument, "Cannot save ", Quote(path_), ": ranks ", group_->rank(),
             " and ", ranks.size(), " differ in compare_replicas.");
      }
      ranks.push_back(GetParts(message));
    }
    if (saver_->previous && !any_has_heard) ThrowPreviousFailure();
    io::CompleteSaveClause(path_, [&] { layout_.emplace(ranks, options_.compare_replicas); });
    if (group_ && group_->rank() != 0) return {};
    staging_ = std::make_unique<io::StagingFolder>(*state_);
    return staging_->token();
  }

  void ThrowPreviousFailure() const {
    try {
      saver_->previous->Wait();
    } catch (const Error& error) {
      FailBecause(error, "The previous save failed, so the one to ", Quote(path_),
                  " was not started. ", error.what());
    }
  }

  std::filesystem::path FindStaging(const std::string& token) const {
    std::filesystem::path staging = state_->Staging(token);
    if (faccessat(AT_FDCWD, staging.c_str(), W_OK | X_OK, AT_EACCESS) == 0) return staging;
    const int error = errno;
    FailWithErrno(error,
                  StrCat("Cannot save ", Quote(state_->folder().native()), ": rank ",
                         group_ ? group_->rank() : 0,
                         " cannot see or write the folder that rank 0 made beside it"),
                  " Every rank must name the same folder, on a file system that they share.");
  }

  std::unique_ptr<SaveJob> MakeJob(std::filesystem::path staging_path,
                                   std::shared_ptr<Outcome> outcome) {
    std::vector<Tensor> tensors;
    std::vector<std::size_t> views;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      tensors.push_back(parts_[i].tensor);
      views.push_back(own_.parts[i].view);
    }
    return std::make_unique<SaveJob>(
        SaveJob::Setup{.folder = state_->folder(),
                       .staging_path = std::move(staging_path),
                       .staging = std::move(staging_),
                       .group = all_allow_background_ ? saver_->background_group : group_,
                       .in_background = all_allow_background_,
                       .layout = *std::move(layout_),
                       .tensors = std::move(tensors),
                       .views = std::move(views),
                       .snapshot = saver_->snapshot,
                       .keep_snapshot = options_.keep_snapshot,
                       .available_memory = available_memory_,
                       .outcome = std::move(outcome)});
  }

  const std::string& path_;
  const std::vector<StatePart>& parts_;
  const SaveStateOptions& options_;
  const std::optional<ProcessGroup>& group_;

  Saver* saver_ = nullptr;
  std::unique_lock<std::mutex> lock_;
  RankParts own_;
  std::optional<io::StatePath> state_;
  std::size_t available_memory_ = 0;
  bool all_allow_background_ = true;
  bool all_have_background_group_ = true;
  std::optional<Layout> layout_;
  std::unique_ptr<io::StagingFolder> staging_;
};

}  // namespace

std::shared_ptr<Outcome> StartSave(const std::string& path, const std::vector<StatePart>& parts,
                                   const SaveStateOptions& options) {
  std::optional<distributed::SingleCallerGuard> only_caller;
  std::unique_lock<std::recursive_mutex> group_lock;
  if (options.group) {
    distributed::Group& group = GroupAccess::Of(*options.group);
    only_caller.emplace(group, distributed::Operation::kSaveState);
    group_lock = LockGroup(group);
  }
  return SaveCall(path, parts, options).Run();
}

void ClearSnapshot(const std::optional<ProcessGroup>& group) {
  std::unique_lock<std::recursive_mutex> group_lock;
  if (group) group_lock = LockGroup(GroupAccess::Of(*group));
  Saver& saver = SaverOf(group);
  const std::lock_guard lock(saver.mutex);
  if (saver.previous) saver.previous->WaitWithoutHearing();
  saver.snapshot->Clear();
}

}  // namespace paddle_lite::saving
