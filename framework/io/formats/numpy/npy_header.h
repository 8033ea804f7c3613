// The start of a *.npy file: a magic string, a version, a length, and a Python dict as text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "framework/io/formats/numpy/element_type.h"

namespace paddle_lite::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
// NumPy's own reader takes 10,000.
inline constexpr std::size_t kMaxNpyHeaderBytes = 65'535;
// Enough of a file for NpyDataStart.
inline constexpr std::size_t kNpyPrefixBytes = 12;

struct NpyHeader {
  NumpyType type = NumpyType();
  bool column_major = false;
  Shape dims = {};
};

// Both take the start of the array called `name`, and the second all of it up to the data.
std::size_t NpyDataStart(std::string_view start, std::string_view name);
NpyHeader ParseNpyHeader(std::string_view start, std::string_view name);

}  // namespace paddle_lite::io
