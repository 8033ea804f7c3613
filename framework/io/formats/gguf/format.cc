#include "framework/io/formats/gguf/format.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "framework/io/formats/cursor.h"
#include "framework/io/formats/gguf/tensor_types.h"
#include "framework/io/formats/json.h"
#include "framework/io/formats/listing_builder.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

// A vocabulary of 262,144 tokens and its merges take about 15 MB.
constexpr std::size_t kMaxGgufHeaderBytes = 100'000'000;
constexpr std::uint64_t kDefaultAlignment = 32;

// clang-format off
enum class ValueType : std::uint32_t {
  kUInt8, kInt8, kUInt16, kInt16, kUInt32, kInt32, kFloat32, kBool, kString, kArray, kUInt64, kInt64,
  kFloat64,
};
// clang-format on

class GgufParser {
 public:
  explicit GgufParser(const InputFile& file) : in_(file, 0, file.version().size, 256 * kKiB) {}

  FileListing Parse() && {
    in_.Skip(kGgufMagic.size());
    CheckVersion(in_.Read<std::uint32_t>());
    const auto tensors = in_.Read<std::uint64_t>();
    const auto entries = in_.Read<std::uint64_t>();
    if (std::max(tensors, entries) > kMaxTensors) {
      Fail(kOutOfRange, "it is a GGUF file that claims ", tensors, " tensors and ", entries,
           " metadata entries, and may have ", kMaxTensors, " of each.");
    }
    for (std::uint64_t i = 0; i < entries; ++i) ReadEntry();
    for (std::uint64_t i = 0; i < tensors; ++i) ReadTensor();

    FileListing listing = std::move(listing_).Finish();
    const std::uint64_t alignment = Count(listing, "general.alignment", kDefaultAlignment);
    if (!std::has_single_bit(alignment)) {
      Fail(kInvalidArgument, "its general.alignment is not a power of two.");
    }
    const std::size_t data_start = RoundUp(in_.position(), alignment);
    for (ListedTensor& tensor : listing.tensors) {
      if (__builtin_add_overflow(tensor.offset, data_start, &tensor.offset)) FailAsTruncated();
      if (tensor.bytes == 0) tensor.offset = 0;
    }
    if (const std::uint64_t count = Count(listing, "split.count", 1); count > 1) {
      if (count > UINT16_MAX) Fail(kOutOfRange, "its split.count is above ", UINT16_MAX, ".");
      listing.split = {Count(listing, "split.no", 0) + 1, count};
    }
    return listing;
  }

 private:
  static void CheckVersion(std::uint32_t version) {
    if (version == 2 || version == 3) return;
    if (version != 0 && __builtin_bswap32(version) <= 3) {
      Fail(kUnimplemented, "it is a big-endian GGUF file. Download the little-endian one, or ",
           "convert it with `gguf-convert-endian FILE little`.");
    }
    Fail(kUnimplemented, "it is in GGUF version ", version,
         ", and versions 2 and 3 can be read. Convert the model again with a current llama.cpp.");
  }

  static std::uint64_t Count(const FileListing& listing, const std::string& key,
                             std::uint64_t otherwise) {
    const auto entry = listing.metadata.find(key);
    if (entry == listing.metadata.end()) return otherwise;
    const std::optional<std::uint32_t> count = ParseNumber<std::uint32_t>(entry->second);
    if (!count) Fail(kInvalidArgument, "its ", key, " is ", Quote(entry->second), ", not a count.");
    return *count;
  }

  // That `more` bytes are in the file, and within the limit.
  void CheckHeaderHas(std::uint64_t more) const {
    if (more > in_.left()) FailAsTruncated();
    if (in_.position() + more <= kMaxGgufHeaderBytes) return;
    Fail(kOutOfRange, "its GGUF header has more than ", kMaxGgufHeaderBytes, " bytes.");
  }

  std::string_view ReadString() {
    const auto bytes = in_.Read<std::uint64_t>();
    CheckHeaderHas(bytes);
    return in_.Take(bytes);
  }

  void ReadEntry() {
    const std::string key(ReadString());
    const auto type = in_.Read<ValueType>();
    if (type == ValueType::kString) return listing_.AddMetadata(key, ReadString());
    std::string json;
    AppendValue(json, type, 0);
    listing_.AddMetadata(key, json);
  }

  void AppendValue(std::string& json, ValueType type, std::size_t depth) {
    if (type != ValueType::kArray) return StrAppend(json, ReadScalar(type));
    if (depth == kMaxJsonDepth) {
      Fail(kOutOfRange, "its metadata nests arrays more than ", kMaxJsonDepth, " deep.");
    }
    const auto element_type = in_.Read<ValueType>();
    const auto count = in_.Read<std::uint64_t>();
    CheckHeaderHas(count);
    json += '[';
    for (std::uint64_t i = 0; i < count; ++i) {
      if (i > 0) json += ',';
      AppendValue(json, element_type, depth + 1);
      listing_.CheckRoomFor(json.size());
    }
    json += ']';
  }

  std::string ReadScalar(ValueType type) {
    // clang-format off
    switch (type) {
      case ValueType::kUInt8:   return StrCat(in_.Read<std::uint8_t>());
      case ValueType::kInt8:    return StrCat(in_.Read<std::int8_t>());
      case ValueType::kUInt16:  return StrCat(in_.Read<std::uint16_t>());
      case ValueType::kInt16:   return StrCat(in_.Read<std::int16_t>());
      case ValueType::kUInt32:  return StrCat(in_.Read<std::uint32_t>());
      case ValueType::kInt32:   return StrCat(in_.Read<std::int32_t>());
      case ValueType::kUInt64:  return StrCat(in_.Read<std::uint64_t>());
      case ValueType::kInt64:   return StrCat(in_.Read<std::int64_t>());
      case ValueType::kFloat32: return FloatText(in_.Read<float>());
      case ValueType::kFloat64: return FloatText(in_.Read<double>());
      case ValueType::kBool:    return BoolText(in_.Read<std::uint8_t>() != 0);
      case ValueType::kString:  return ToLossyJsonString(ReadString());
      case ValueType::kArray:   break;
    }
    // clang-format on
    Fail(kInvalidArgument, "its GGUF metadata has a value of the unknown type ",
         static_cast<std::uint32_t>(type), ", before byte ", in_.position(), ".");
  }

  void ReadTensor() {
    ListedTensor tensor = {std::string(ReadString())};
    const auto rank = in_.Read<std::uint32_t>();
    CheckRank(tensor.name, rank);
    std::vector<std::int64_t> dims(rank);
    for (std::int64_t& dim : dims) dim = in_.Read<std::int64_t>();
    std::ranges::reverse(dims);  // The file has the innermost first.
    tensor.dims = dims;
    const auto code = in_.Read<std::uint32_t>();
    const auto* type = std::ranges::find(kGgufTypes, code, &GgufType::code);
    if (type == std::end(kGgufTypes)) {
      Fail(kUnimplemented, "tensor ", Quote(tensor.name), " has the unknown GGUF type ", code,
           ". Download another quantisation of the model.");
    }
    tensor.dtype = type->dtype;
    tensor.offset = in_.Read<std::uint64_t>();
    if (type->block_values > 1) CountInBytes(tensor, *type);
    listing_.AddTensor(std::move(tensor));
  }

  static void CountInBytes(ListedTensor& tensor, const GgufType& type) {
    tensor.blocks = std::make_shared<Blocks>(Blocks{std::string(type.name), tensor.dims});
    if (tensor.dims.empty() || tensor.dims[-1] % type.block_values != 0 ||
        __builtin_mul_overflow(tensor.dims[-1] / type.block_values, type.block_bytes,
                               &tensor.dims[-1])) {
      Fail(kInvalidArgument, "tensor ", Quote(tensor.name), " is ", type.name, " ",
           tensor.blocks->dims, ", but a row must be whole blocks of ", type.block_values, ".");
    }
  }

  FileCursor in_;
  ListingBuilder listing_;
};

}  // namespace

FileListing ListGguf(const InputFile& file) { return GgufParser(file).Parse(); }

}  // namespace paddle_lite::io
