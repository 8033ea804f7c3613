// A rank's parts, checked, and as the other ranks know them.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "framework/io/internal.h"
#include "framework/training/saving/message.h"
#include "framework/training/state.h"

namespace paddle_lite::saving {

struct PartInfo {
  std::string name = {};
  DType dtype = DType::kFloat32;
  Shape dims = {};  // Of the whole tensor.
  io::TensorBox box = {};
  bool per_rank = false;
  // The index of the rank's first part that is the same view of the same memory.
  std::size_t view = 0;
};

// What one rank saves, but for the values.
struct RankParts {
  std::vector<PartInfo> parts = {};
  io::Metadata metadata = {};
};

// Throws a clause for whatever no file could hold.
RankParts Describe(const std::vector<StatePart>& parts, const io::Metadata& metadata);

void PutParts(const RankParts& rank, MessageWriter& message);
RankParts GetParts(MessageReader& message);

}  // namespace paddle_lite::saving
