#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

// All the names and metadata of one file, as text.
inline constexpr std::size_t kMaxListedTextBytes = 200'000'000;
// To the values of a file's pickles. A container that is shared counts once for each path to it.
inline constexpr std::size_t kMaxPicklePaths = 10'000'000;

// Collects a FileListing within the limits, for a format that does not bound it by itself.
class ListingBuilder {
 public:
  // Sets the tensor's `bytes`. Its name must be valid UTF-8.
  void AddTensor(ListedTensor tensor);
  // Bytes that are not UTF-8 become U+FFFD.
  void AddMetadata(std::string_view key, std::string_view value);
  // Throws unless this much more text is within the limit.
  void CheckRoomFor(std::size_t bytes) const;
  // The same, and it is taken from the limit.
  void Count(std::size_t bytes);
  void CountPath();

  FileListing Finish() && { return std::move(listing_); }
  // For nested containers, where two paths may not give one name even to a tensor and a number.
  FileListing FinishWithDistinctNames() &&;

 private:
  FileListing listing_;
  std::size_t paths_ = 0;
};

// Each throws a clause about the tensor called `name`.
void CheckName(std::string_view name);
void CheckRank(std::string_view name, std::size_t rank);
std::size_t CheckedBytesOf(const ListedTensor& tensor);

// As Python's json module writes them, which keeps 1.0 apart from 1.
std::string FloatText(double value);
inline const char* BoolText(bool value) { return value ? "true" : "false"; }

}  // namespace paddle_lite::io
