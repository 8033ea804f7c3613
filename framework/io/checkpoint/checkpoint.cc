#include "framework/io/checkpoint/checkpoint.h"

#include <algorithm>
#include <cerrno>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

const CheckpointFile* FirstAbsent(const Checkpoint& checkpoint) {
  const auto found = std::ranges::find_if(checkpoint.files, &CheckpointFile::absent);
  return found == checkpoint.files.end() ? nullptr : &*found;
}

}  // namespace

const StoredTensor& Checkpoint::Find(std::string_view name) const {
  const auto found = std::lower_bound(names.begin(), names.end(), name);
  if (found == names.end() || *found != name) {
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

}  // namespace paddle_lite::io
