// A pool at one moment: its blocks and holes, and who owns the blocks.
#pragma once

#include <string>
#include <vector>

#include "tools/commands/replay/history.h"

namespace paddle_lite::tools {

struct Share {
  std::string name;
  std::size_t bytes = 0;
  std::size_t blocks = 0;
};

// An outermost scope, or a block size if nothing has a label.
struct Owner : Share {
  std::vector<Share> parts;  // Its inner scopes, or sizes, largest first.
};

struct Piece {
  std::size_t size = 0;
  const Event* block = nullptr;  // Null for a hole.
  std::size_t owner = 0;
  bool starts_chunk = false;
};

struct Layout {
  PoolFigures levels;
  std::vector<Piece> pieces;  // They tile the chunks, in the order of their addresses.
  std::vector<Owner> owners;  // Largest first.
  bool labelled = false;
};

// After event `index`. It points into `history`.
Layout LayoutAfter(const History& history, std::size_t index,
                   const std::vector<std::string>& labels);

}  // namespace paddle_lite::tools
