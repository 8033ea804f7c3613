#include "framework/training/saving/save_job.h"

#include <algorithm>
#include <map>
#include <utility>

#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "framework/training/saving/message.h"

namespace paddle_lite::saving {
namespace {

bool IsOnDevice(const Tensor& tensor) { return is_gpu_place(tensor.place()); }

void StopIfInterrupted(std::size_t /*done*/, std::size_t /*total*/) {
  if (distributed::Interrupted()) Fail(ErrorCode::kUnavailable, "The save was interrupted.");
}

}  // namespace

SaveJob::SaveJob(Setup setup)
    : work_(std::ranges::any_of(setup.tensors, IsOnDevice)), setup_(std::move(setup)) {}

void SaveJob::Start(std::unique_ptr<SaveJob> job) noexcept {
  job->ReleaseTensors();
  const auto run = [](void* started) -> void* {
    const ThreadChoiceScope own(ThreadChoice::kOwnThreads);
    std::unique_ptr<SaveJob>(static_cast<SaveJob*>(started))->Finish();
    return nullptr;
  };
  pthread_t thread = {};
  const bool in_background = job->setup_.in_background;
  SaveJob* const started = job.release();
  if (in_background && StartThread(thread, run, started) == 0) {
    pthread_detach(thread);
  } else {
    run(started);
  }
}

// Afterwards `tensors` has only the snapshot's.
void SaveJob::ReleaseTensors() noexcept {
  bool has_snapshot = false;
  AttemptTogether([&] {
    // Comparing first leaves less to copy. But the host would have to wait for a device.
    bool has_device_replicas = false;
    Attempt([&] {
      if (!setup_.layout.needs_checksums()) return;
      for (const std::size_t part : setup_.layout.ReplicasOf(rank())) {
        has_device_replicas = has_device_replicas || IsOnDevice(setup_.tensors[part]);
      }
    });
    if (!has_device_replicas) CompareReplicas();
    if (setup_.in_background) Attempt([&] { has_snapshot = TakeSnapshot(); });
    if (has_snapshot) return;
    CompareReplicas();
    WriteFiles();
  });
  if (!has_snapshot) setup_.tensors.clear();
  // The call then raises that.
  if ((failure_ || own_failure_) && distributed::Interrupted()) setup_.outcome->MarkAsHeard();
}

bool SaveJob::TakeSnapshot() {
  std::vector<Tensor>& tensors = setup_.tensors;
  std::vector<bool> is_needed(tensors.size(), setup_.layout.needs_checksums());
  for (const WrittenFile& file : setup_.layout.FilesOf(rank())) {
    for (const WrittenPart& written : file) is_needed[written.part] = true;
  }
  std::vector<Tensor> sources;
  std::map<std::size_t, std::size_t> source_of_view;
  for (std::size_t part = 0; part < tensors.size(); ++part) {
    if (!is_needed[part] || tensors[part].numel() == 0) continue;
    if (source_of_view.emplace(setup_.views[part], sources.size()).second) {
      sources.push_back(tensors[part]);
    }
  }
  const TensorsInUse in_use(sources);
  const auto copies = setup_.snapshot->Take(sources, setup_.available_memory);
  if (!copies) return false;
  for (std::size_t part = 0; part < tensors.size(); ++part) {
    const auto source = source_of_view.find(setup_.views[part]);
    const Tensor& given = tensors[part];
    tensors[part] = source != source_of_view.end() ? (*copies)[source->second]
                                                   : Empty({0}, given.dtype(), CPUPlace());
  }
  return true;
}

void SaveJob::CompareReplicas() {
  if (std::exchange(has_compared_, true) || !setup_.layout.needs_checksums()) return;
  const std::vector<std::string> all = Tell([&] {
    const std::vector<std::size_t> replicas = setup_.layout.ReplicasOf(rank());
    std::vector<std::uint64_t> checksums(setup_.tensors.size());
    ParallelFor(replicas.size(), [&](std::size_t i) {
      checksums[replicas[i]] = io::ChecksumOf(setup_.tensors[replicas[i]]);
    });
    MessageWriter message;
    for (const std::uint64_t checksum : checksums) message.Put(checksum);
    return std::move(message).Finish();
  });
  Attempt([&] {
    std::vector<std::vector<std::uint64_t>> checksums;
    for (const std::string& bytes : all) {
      std::vector<std::uint64_t>& of_rank = checksums.emplace_back();
      for (MessageReader message(bytes); !message.empty();) {
        of_rank.push_back(message.Get<std::uint64_t>());
      }
    }
    io::CompleteSaveClause(setup_.folder, [&] { setup_.layout.Separate(checksums); });
  });
}

void SaveJob::WriteFiles() {
  if (std::exchange(has_written_, true)) return;
  Attempt([&] {
    const std::vector<WrittenFile> files = setup_.layout.FilesOf(rank());
    for (std::size_t i = 0; i < files.size(); ++i) {
      io::ShardBoxes boxes;
      for (const auto& [name, part, box] : files[i]) {
        const Tensor& tensor = setup_.tensors[part];
        boxes[name] = {box.empty() ? Empty(box.dims, tensor.dtype(), CPUPlace()) : tensor,
                       box.offsets};
      }
      const std::string name = io::RankShardName(rank(), i, files.size());
      own_files_.files[name] =
          io::WriteRankShard(setup_.staging_path, name, setup_.folder, boxes, StopIfInterrupted);
    }
  });
}

void SaveJob::Commit() {
  const std::vector<std::string> all = Tell([&] { return io::RenderManifest(own_files_); });
  Tell([&] {
    if (setup_.staging == nullptr) return std::string();
    io::Manifest manifest = setup_.layout.MakeManifest();
    for (const std::string& json : all) manifest.files.merge(io::ParseManifest(json).files);
    old_files_ = setup_.staging->Commit(manifest);
    return std::string();
  });
}

void SaveJob::Finish() noexcept {
  AttemptTogether([&] {
    CompareReplicas();
    WriteFiles();
    Commit();
  });
  setup_.tensors.clear();
  // After a failure it may hold the marks of a failed collective.
  if (failure_ || !setup_.keep_snapshot) setup_.snapshot->Clear();
  setup_.snapshot = nullptr;
  setup_.staging = nullptr;
  // Its end may need an interpreter, which may be gone once the outcome is known.
  setup_.group.reset();
  setup_.outcome->Finish(failure_);
}

void SaveJob::Attempt(FunctionRef<void()> step) noexcept {
  if (own_failure_) return;
  try {
    step();
  } catch (const std::exception&) {
    own_failure_ = std::current_exception();
  }
}

void SaveJob::AttemptTogether(FunctionRef<void()> steps) noexcept {
  if (failure_) return;
  try {
    steps();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  } catch (...) {
    failure_ = std::make_exception_ptr(Error(
        ErrorCode::kExternal, "A group's callback threw something other than a std::exception."));
  }
}

std::vector<std::string> SaveJob::Tell(FunctionRef<std::string()> step) {
  return Exchange(setup_.group, [&] {
    if (own_failure_) std::rethrow_exception(own_failure_);
    return step();
  });
}

}  // namespace paddle_lite::saving
