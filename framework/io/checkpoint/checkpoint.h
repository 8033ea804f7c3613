#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "framework/io/file/input_file.h"
#include "framework/io/formats/format.h"

namespace paddle_lite::io {

struct StoredTensor {
  DType dtype = DType::kFloat32;
  Shape dims = {};
  std::size_t file = 0;    // An index into Checkpoint::files.
  std::size_t offset = 0;  // From the start of the file.
  std::size_t bytes = 0;
  bool quantised = false;  // Or a scale of a tensor that is. A cast of either would spoil the pair.
};

// Where every tensor of a validated checkpoint lies.
struct Checkpoint {
  std::string path = {};  // Of the one file, the index, or the folder of shards without one.
  std::vector<FileVersion> files = {};
  std::vector<std::string> names = {};     // Sorted.
  std::vector<StoredTensor> tensors = {};  // In the order of `names`.
  Metadata metadata = {};
};

// Takes a file, a shard index or a folder. It has one file open at a time, and leaves none open.
Checkpoint OpenCheckpoint(const std::string& path, const Format& format);

}  // namespace paddle_lite::io
