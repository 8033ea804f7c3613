#include "framework/io/checkpoint/checkpoint_file.h"

#include <utility>

namespace paddle_lite::io {

CheckpointFile::CheckpointFile(std::shared_ptr<const InputFile> file, bool hold,
                               std::optional<BlockChecksums> checksums)
    : version_(file->version()),
      held_(hold ? std::move(file) : nullptr),
      checksums_(std::move(checksums)) {}

std::shared_ptr<const InputFile> CheckpointFile::Open() const {
  if (!held_) return std::make_shared<InputFile>(version_);
  held_->CheckUnchanged();
  return held_;
}

std::shared_ptr<const FileMapping> CheckpointFile::Map() const {
  const std::shared_ptr<const InputFile> file = Open();
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const FileMapping> mapping = mapping_.lock();
  if (!mapping) mapping_ = mapping = std::make_shared<FileMapping>(*file, 0, version_.size);
  return mapping;
}

}  // namespace paddle_lite::io
