// What a checkpoint format is to the rest of io/: a way to list where a file's tensors are.
//
// A format reads no tensor. OpenCheckpoint finds its files, shards and index, and read/ brings the
// bytes to a place, with any cast or slice. So a new format is a folder or a file here that gives a
// FileListing, and a line in any_format.cc.
//
// An error's message here is a clause, to follow "Cannot load FILE: ".
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/io/file/input_file.h"
#include "framework/io/formats/encoded_bytes.h"
#include "framework/io/reader.h"
#include "framework/tensor/shape.h"
#include "platform/dtype.h"

namespace paddle_lite::io {

// Of one checkpoint, and also of its metadata entries.
inline constexpr std::size_t kMaxTensors = 1'000'000;

using Metadata = std::map<std::string, std::string>;

// What turns a stored element into its value. PyTorch stores a conjugate or a negation as a flag.
struct ElementFix {
  bool swap_bytes = false;
  bool negate = false;
  bool conjugate = false;

  bool any() const { return swap_bytes || negate || conjugate; }
  friend auto operator<=>(ElementFix, ElementFix) = default;
};

// A tensor in a file. With only its first five members, it is dense, row-major and little-endian.
struct ListedTensor {
  std::string name = {};
  DType dtype = DType::kFloat32;
  Shape dims = {};
  std::size_t offset = 0;  // Of its first element, in the file or in `encoded`.
  std::size_t bytes = 0;   // Of a dense copy.

  std::vector<std::int64_t> strides = {};  // In elements, and not negative. Empty for row-major.
  ElementFix fix = {};
  std::shared_ptr<const EncodedBytes> encoded = nullptr;  // Unless the file has the bytes as such.
  std::shared_ptr<const Blocks> blocks = nullptr;
  // If it is not 0, the same view of the same storage is one tensor under several names.
  std::size_t storage = 0;
};

// Says that `tensor` starts `offset` bytes into `run`, which lies in `copy` if that is not null.
void LocateIn(const EncodedRun& run, std::size_t offset, ListedTensor& tensor,
              std::shared_ptr<const InputFile> copy = nullptr);

Shape StridesOf(const ListedTensor& tensor);
// From the first element to the end of the last. Throws if that overflows.
std::size_t SpannedBytes(const ListedTensor& tensor);

// Runs `step`, which reads `file`, and makes a sentence of the clause that it may throw.
void CompleteClause(const InputFile& file, FunctionRef<void()> step);

// What a file says of the others that belong with it, where its format does.
struct FileSplit {
  std::uint64_t number = 0;  // From 1.
  std::uint64_t count = 0;
};

struct FileListing {
  std::vector<ListedTensor> tensors = {};  // In any order. OpenCheckpoint checks their extents.
  Metadata metadata = {};
  std::size_t header_bytes = 0;  // What it took to list them, for the limit on all shards.
  std::optional<FileSplit> split = std::nullopt;
};

// Endings of files' names, in lower case and with the dot.
using Extensions = std::span<const std::string_view>;

// One format, or several that are told apart by content.
struct Format {
  std::string_view name;  // For messages.
  // The files to look for in a folder. A later set counts only if there is none of an earlier one.
  std::span<const Extensions> extensions;
  // Checks the file and lists it.
  FileListing (*list)(const InputFile& file);

  std::string_view usual_extension() const { return extensions.front().front(); }
};

}  // namespace paddle_lite::io
