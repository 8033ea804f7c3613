#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/read/box.h"

namespace paddle_lite::io {

// Some of a stored tensor, and where it goes.
struct FileRange {
  std::size_t file = 0;    // An index into the checkpoint's files.
  std::size_t offset = 0;  // Where the reading starts in that file.
  std::size_t bytes = 0;   // At the destination.
  std::byte* destination = nullptr;
  // Without these, the bytes are copied as they are.
  std::unique_ptr<const Box> box = nullptr;
  const EncodedBytes* encoded = nullptr;
};

// Appends what fills `into`, whose first element is at `data`, from the box of its dims that starts
// at `offsets`, or else at the first element. The box has elements, and lies within the tensor.
void AppendRanges(const StoredTensor& stored, std::span<const std::int64_t> offsets,
                  const Tensor& into, std::byte* data, std::vector<FileRange>& ranges);

}  // namespace paddle_lite::io
