#include "framework/io/formats/listing_builder.h"

#include <cmath>
#include <utility>

#include "framework/io/formats/json.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {

using enum ErrorCode;

void ListingBuilder::AddTensor(ListedTensor tensor) {
  if (listing_.tensors.size() == kMaxTensors) {
    Fail(kOutOfRange, "there are more than ", kMaxTensors, " tensors.");
  }
  Count(tensor.name.size());
  CheckName(tensor.name);
  tensor.bytes = CheckedBytesOf(tensor);
  listing_.tensors.push_back(std::move(tensor));
}

void ListingBuilder::AddMetadata(std::string_view key, std::string_view value) {
  if (listing_.metadata.size() == kMaxTensors) {
    Fail(kOutOfRange, "there are more than ", kMaxTensors, " metadata entries, among them ",
         Quote(key), ". Save those numbers as a tensor.");
  }
  Count(key.size() + value.size());
  if (!listing_.metadata.emplace(ToValidUtf8(key), ToValidUtf8(value)).second) {
    Fail(kInvalidArgument, "metadata ", Quote(key), " appears twice.");
  }
}

FileListing ListingBuilder::FinishWithDistinctNames() && {
  for (const ListedTensor& tensor : listing_.tensors) {
    if (!listing_.metadata.contains(tensor.name)) continue;
    Fail(kInvalidArgument, "it lists ", Quote(tensor.name), " twice, as a tensor and as metadata.");
  }
  return std::move(listing_);
}

void ListingBuilder::CheckRoomFor(std::size_t bytes) const {
  if (bytes <= kMaxListedTextBytes - listing_.header_bytes) return;
  Fail(kOutOfRange, "its names and metadata take more than ", kMaxListedTextBytes, " bytes.");
}

void ListingBuilder::Count(std::size_t bytes) {
  CheckRoomFor(bytes);
  listing_.header_bytes += bytes;
}

void ListingBuilder::CountPath() {
  if (++paths_ <= kMaxPicklePaths) return;
  Fail(kOutOfRange, "it has more than ", kMaxPicklePaths, " paths to its pickled values.");
}

void CheckName(std::string_view name) {
  if (ToValidUtf8(name) == name) return;
  Fail(kInvalidArgument, "the name of tensor ", Quote(name), " is not valid UTF-8.");
}

void CheckRank(std::string_view name, std::size_t rank) {
  if (rank <= Shape::kMaxRank) return;
  Fail(kUnimplemented, "tensor ", Quote(name), " has a rank above the limit of ", Shape::kMaxRank,
       ".");
}

std::size_t CheckedBytesOf(const ListedTensor& tensor) {
  try {
    return CheckedBytes(tensor.dims, tensor.dtype);
  } catch (const Error& error) {
    Fail(kInvalidArgument, "tensor ", Quote(tensor.name), " cannot exist. ", error.what());
  }
}

std::string FloatText(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const std::string text = FormatDouble(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace paddle_lite::io
