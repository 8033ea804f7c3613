// Reading part of an array in a file, in another dtype.
#pragma once

#include <cstddef>

#include "framework/io/file/input_file.h"
#include "platform/dtype.h"

namespace paddle_lite::io {

// Runs of `run` elements that start `stride` elements apart, and the dtype that they become.
struct StridedRead {
  DType from = DType::kUInt8;
  DType to = DType::kUInt8;
  std::size_t run = 0;
  std::size_t stride = 0;
};

// Of the runs that start at byte `offset`, laid end to end, writes `count` elements from number
// `first` on to `destination`. It reads through gaps that cost less than a system call.
void ReadStrided(const InputFile& file, std::size_t offset, const StridedRead& strided,
                 std::size_t first, std::size_t count, std::byte* destination);

}  // namespace paddle_lite::io
