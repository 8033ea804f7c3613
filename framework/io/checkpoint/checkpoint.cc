#include "framework/io/checkpoint/checkpoint.h"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <tuple>
#include <utility>

#include "framework/io/state/names.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

constexpr std::size_t kMostHeldFiles = 256;

// Half of the process's descriptors are left to the application. A new one is the lowest that is
// free, so its number tells how many are taken.
bool CanSpare(const InputFile& file) {
  rlimit limit = {};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         std::cmp_less(file.descriptor(), limit.rlim_cur / 2);
}

const CheckpointFile* FirstAbsent(const Checkpoint& checkpoint) {
  const auto found = std::ranges::find_if(checkpoint.files, &CheckpointFile::absent);
  return found == checkpoint.files.end() ? nullptr : &*found;
}

}  // namespace

void Checkpoint::AddFile(std::shared_ptr<const InputFile> file, bool hold,
                         std::optional<BlockChecksums> checksums) {
  const bool holds = hold && files.size() < kMostHeldFiles && CanSpare(*file);
  files.emplace_back(std::move(file), holds, std::move(checksums));
}

const StoredTensor& Checkpoint::Find(std::string_view name) const {
  const auto found = std::lower_bound(names.begin(), names.end(), name);
  if (found == names.end() || *found != name) {
    const std::string prefix = StrCat(name, kRankSuffix);
    const auto per_rank = std::lower_bound(names.begin(), names.end(), prefix);
    if (per_rank != names.end() && per_rank->starts_with(prefix)) {
      Fail(kNotFound, "Tensor ", Quote(name), " is stored for each rank in ", Quote(path),
           ". Read one rank's, such as ", Quote(*per_rank), ".");
    }
    const CheckpointFile* absent = FirstAbsent(*this);
    Fail(kNotFound, "There is no tensor ", Quote(name), " among the ", names.size(), " in ",
         Quote(path), ". The reader's names() lists them.",
         absent != nullptr ? StrCat(" It may be in a missing shard, the first of which is ",
                                    Quote(absent->path()), ".")
                           : "");
  }
  const StoredTensor& tensor = tensors[found - names.begin()];
  if (const CheckpointFile& file = files[tensor.file]; file.absent()) {
    throw Error(kNotFound,
                StrCat("Cannot read tensor ", Quote(name), ": its shard ", Quote(file.path()),
                       " is missing. Download it, and open the checkpoint again."),
                ENOENT);
  }
  return tensor;
}

void Checkpoint::CheckComplete() const {
  if (const CheckpointFile* absent = FirstAbsent(*this)) {
    Fail(kNotFound, "Cannot load all of ", Quote(path), ": its shard ", Quote(absent->path()),
         " is missing. Download it, or read only the tensors of the other shards.");
  }
}

std::vector<std::size_t> Checkpoint::FirstOfEachTie() const {
  const auto view_of = [](const StoredTensor& stored) {
    const InputFile* copy = stored.encoded ? stored.encoded->file.get() : nullptr;
    return std::tuple(stored.file, stored.storage, stored.offset, copy, stored.dtype,
                      stored.quantised, stored.fix,
                      std::vector(stored.dims.begin(), stored.dims.end()), stored.strides);
  };
  std::map<decltype(view_of(tensors.front())), std::size_t> first_with_view;
  std::vector<std::size_t> firsts(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const bool may_be_tied = tensors[i].storage != 0;
    firsts[i] = may_be_tied ? first_with_view.try_emplace(view_of(tensors[i]), i).first->second : i;
  }
  return firsts;
}

}  // namespace paddle_lite::io
