#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "framework/io/checkpoint/checkpoint_file.h"
#include "framework/io/formats/format.h"
#include "framework/io/reader.h"

namespace paddle_lite::io {

// A box of a tensor, whose elements are dense and row-major in a file.
struct StoredPiece {
  std::size_t file = 0;
  std::size_t offset = 0;
  Shape offsets = {};
  Shape dims = {};
};

// Of one in an absent shard, only the name and the file are known.
struct StoredTensor : ListedTensor {
  std::size_t file = 0;    // An index into Checkpoint::files.
  bool quantised = false;  // Or a scale of a tensor that is. A cast of either would spoil the pair.
  // Of a saved state's tensor, which they fill between them. `file` and `offset` then say nothing,
  // unless that file is absent.
  std::vector<StoredPiece> pieces = {};
};

// Where every tensor of a validated checkpoint lies.
struct Checkpoint {
  std::string path = {};  // Of the one file, the index, or the folder of shards without one.
  std::deque<CheckpointFile> files = {};
  std::vector<std::string> names = {};     // Sorted.
  std::vector<StoredTensor> tensors = {};  // In the order of `names`.
  Metadata metadata = {};
  std::uint64_t fingerprint = 0;  // Of a saved state's manifest, and so of all its bytes.

  // Holds the file open if `hold` is set, and the process can spare the descriptor.
  void AddFile(std::shared_ptr<const InputFile> file, bool hold,
               std::optional<BlockChecksums> checksums = std::nullopt);

  // Throws kNotFound, also for one in an absent shard.
  const StoredTensor& Find(std::string_view name) const;
  // Throws kNotFound if a shard is absent.
  void CheckComplete() const;
  // For each tensor, the index of the first that the file ties it to, which may be its own.
  std::vector<std::size_t> FirstOfEachTie() const;
};

struct OpenOptions : CheckpointOptions {
  // Otherwise one file is open at a time, and none is left open.
  bool hold_files = false;
};

// Takes a file, a shard index or a folder, which may hold a saved state.
Checkpoint OpenCheckpoint(const std::string& path, const Format& format,
                          const OpenOptions& options = {});

}  // namespace paddle_lite::io

namespace paddle_lite {

struct CheckpointReaderAccess {
  static const std::shared_ptr<const io::Checkpoint>& Of(const CheckpointReader& reader) {
    return reader.checkpoint_;
  }
};

}  // namespace paddle_lite
