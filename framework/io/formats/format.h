// What a checkpoint format is to the rest of io/: a way to list where a file's tensors are.
//
// A format reads no tensor. OpenCheckpoint finds its files, shards and index, and read/ brings the
// bytes to a place, with any cast or slice. So a new format is a folder or a file here that defines
// a Format, and a public call that passes it to OpenCheckpoint, as load.cc does.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "framework/io/file/input_file.h"
#include "framework/tensor/shape.h"
#include "platform/dtype.h"

namespace paddle_lite::io {

// Of one checkpoint, and also of its metadata entries.
inline constexpr std::size_t kMaxTensors = 1'000'000;

using Metadata = std::map<std::string, std::string>;

// A dense, row-major, little-endian tensor in a file.
struct ListedTensor {
  std::string name = {};
  DType dtype = DType::kFloat32;
  Shape dims = {};
  std::size_t offset = 0;  // From FileListing::data_start.
  std::size_t bytes = 0;
};

struct FileListing {
  std::vector<ListedTensor> tensors = {};  // In any order. OpenCheckpoint checks their extents.
  Metadata metadata = {};
  std::size_t data_start = 0;  // The bytes before it count as the file's header.
};

struct Format {
  std::string_view name;       // For messages.
  std::string_view extension;  // Of its files in a folder: in lower case, with the dot.
  // Checks the file and lists it. An error's message is a clause, to follow "Cannot load FILE: ".
  FileListing (*list)(const InputFile& file);
};

}  // namespace paddle_lite::io
