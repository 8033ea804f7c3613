// Copies in which a list of indices chooses the slices on one side.
#pragma once

#include <cstdint>

#include "framework/kernels/strided.h"

namespace paddle_lite::kernels {

// For each i below `count`, which is at least 1, slice i of one side and slice indices[i] of the
// other are copied. Both sides have one dtype, and the destination overlaps nothing.
struct IndexedCopy {
  CopyPlan slice;             // From the source's first slice to the destination's.
  std::int64_t dst_step = 0;  // Between slices, in elements.
  std::int64_t src_step = 0;
  bool indexes_dst = false;  // Otherwise the indices are the source's.
  std::int64_t bound = 0;    // The number of slices on the indexed side.

  const void* indices = nullptr;
  DType index_dtype = DType::kInt64;  // Or int32.
  std::int64_t index_stride = 1;
  std::int64_t count = 0;
};

// Where a device tells the host of an index out of range. It keeps the first.
struct BadIndex {
  std::uint64_t call = 0;  // The number of the call that met it, or 0. It is written last.
  std::int64_t index = 0;
  std::int64_t bound = 0;
};

// The device's address of a BadIndex, and the number to put there, from 1.
struct BadIndexReport {
  BadIndex* to = nullptr;
  std::uint64_t call = 0;
};

namespace cpu {

std::int64_t IndexAt(const IndexedCopy& copy, std::int64_t position);

// Every index is in range. Of those that repeat in the destination, the last wins.
void Copy(const IndexedCopy& copy);

}  // namespace cpu
}  // namespace paddle_lite::kernels
