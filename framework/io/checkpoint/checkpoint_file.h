#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "framework/io/file/checksum.h"
#include "framework/io/file/input_file.h"
#include "framework/io/file/mapping.h"

namespace paddle_lite::io {

// One file of a checkpoint, in the version that was listed. Thread-safe.
class CheckpointFile {
 public:
  // If it does not hold the file open, it opens it again by its path for each use.
  CheckpointFile(std::shared_ptr<const InputFile> file, bool hold,
                 std::optional<BlockChecksums> checksums = std::nullopt);
  // A shard that is not there.
  explicit CheckpointFile(std::string path) : version_{std::move(path)}, absent_(true) {}

  const std::string& path() const { return version_.path; }
  bool absent() const { return absent_; }
  // If it is not null, whatever is read of the file has to be checked against it.
  const BlockChecksums* checksums() const { return checksums_ ? &*checksums_ : nullptr; }
  // How far the file is read for the bytes up to `end`.
  std::size_t EndOfRead(std::size_t end) const {
    return checksums_ ? RoundUp(end, checksums_->block_bytes) : end;
  }

  // Both throw if that version is gone. The file is not absent.
  std::shared_ptr<const InputFile> Open() const;
  // The same one for as long as any copy of it lives.
  std::shared_ptr<const FileMapping> Map() const;

 private:
  FileVersion version_;
  bool absent_ = false;
  std::shared_ptr<const InputFile> held_;
  std::optional<BlockChecksums> checksums_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const FileMapping> mapping_;
};

}  // namespace paddle_lite::io
