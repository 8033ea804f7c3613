#include "framework/io/formats/numpy/element_type.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "framework/io/formats/json.h"
#include "framework/tensor/internal.h"

namespace paddle_lite::io {
namespace {

using enum DType;

constexpr std::pair<std::string_view, DType> kCodes[] = {
    {"b1", kBool},    {"i1", kInt8},    {"i2", kInt16},     {"i4", kInt32},      {"i8", kInt64},
    {"u1", kUInt8},   {"u2", kUInt16},  {"u4", kUInt32},    {"u8", kUInt64},     {"f2", kFloat16},
    {"f4", kFloat32}, {"f8", kFloat64}, {"c8", kComplex64}, {"c16", kComplex128}};

template <typename Number>
Number Load(std::string_view bytes) {
  Number number = {};
  std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof(Number)));
  return number;
}

void AppendUtf8(std::string& text, char32_t code) {
  if (code > 0x10FFFF) code = 0xFFFD;
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr unsigned kFirstBits[] = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kFirstBits[more] | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

// `element` gives the text at an index in elements.
void AppendJson(std::string& json, const Shape& dims, const Shape& strides, int dim,
                std::int64_t index, FunctionRef<void(std::int64_t)> element) {
  if (dim == dims.size()) return element(index);
  json += '[';
  for (std::int64_t i = 0; i < dims[dim]; ++i) {
    if (i > 0) json += ',';
    AppendJson(json, dims, strides, dim + 1, index + i * strides[dim], element);
  }
  json += ']';
}

}  // namespace

NumpyType::NumpyType(std::string_view code) : code_(code), big_endian_(code.starts_with('>')) {
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.empty()) return;
  for (const auto& [known, dtype] : kCodes) {
    if (known == code) dtype_ = dtype;
  }
  const std::optional<std::uint32_t> size = ParseNumber<std::uint32_t>(code.substr(1));
  if (!size && code != "O") return;
  kind_ = code[0];
  bytes_ = std::size_t{size.value_or(0)} * (kind_ == 'U' ? sizeof(char32_t) : 1);
}

void NumpyType::Describe(ListedTensor& array, bool column_major) const {
  if (!dtype_ && !holds_text()) {
    Fail(ErrorCode::kUnimplemented, "array ", Quote(array.name), " has the unsupported dtype ",
         Quote(code_), ". In NumPy, cast it or view it as integers, and save it again.");
  }
  array.dtype = dtype_.value_or(kUInt8);
  array.bytes = CheckedBytesOf(array);
  array.fix.swap_bytes = big_endian_ && SizeOf(array.dtype) > 1;
  if (!column_major) return;
  for (std::int64_t stride = 1; const std::int64_t dim : array.dims) {
    array.strides.push_back(stride);
    stride *= std::max<std::int64_t>(dim, 1);
  }
}

std::size_t NumpyType::BytesOf(const ListedTensor& array) const {
  if (!holds_text()) return array.bytes;
  std::size_t bytes = 0;
  return __builtin_mul_overflow(array.bytes, bytes_, &bytes) ? SIZE_MAX : bytes;
}

std::optional<std::string> NumpyType::TextOf(std::string element) const {
  if (holds_text()) {
    std::string text = kind_ == 'S' ? element : "";
    for (std::size_t at = 0; kind_ == 'U' && at < element.size(); at += sizeof(char32_t)) {
      const auto code = Load<std::uint32_t>(std::string_view(element).substr(at));
      AppendUtf8(text, big_endian_ ? __builtin_bswap32(code) : code);
    }
    return text.erase(text.find_last_not_of('\0') + 1);  // Zeros pad a short one.
  }
  if (!dtype_ || IsComplex(*dtype_)) return std::nullopt;
  if (big_endian_) std::ranges::reverse(element);
  if (dtype_ == kBool) return BoolText(element[0] != 0);
  if (dtype_ == kFloat16) return FloatText(Load<Float16>(element));
  if (dtype_ == kFloat32) return FloatText(Load<float>(element));
  if (dtype_ == kFloat64) return FloatText(Load<double>(element));
  if (kind_ == 'u') return StrCat(Load<std::uint64_t>(element));
  element.resize(sizeof(std::int64_t), (element.back() & 0x80) != 0 ? '\xff' : '\0');
  return StrCat(Load<std::int64_t>(element));
}

void NumpyType::AddText(const ListedTensor& array, FunctionRef<std::string()> read,
                        ListingBuilder& listing) const {
  listing.Count(BytesOf(array));
  // Empty strings and empty lists take no bytes of the file, but some of the text.
  std::size_t slots = 1;
  for (const std::int64_t dim : array.dims) listing.Count(slots *= std::max<std::int64_t>(dim, 1));
  const std::string bytes = read();
  const auto text_at = [&](std::int64_t index) {
    return *TextOf(bytes.substr(index * bytes_, bytes_));
  };
  if (array.dims.empty()) return listing.AddMetadata(array.name, text_at(0));
  std::string json;
  AppendJson(json, array.dims, StridesOf(array), 0, 0, [&](std::int64_t index) {
    json += ToLossyJsonString(text_at(index));
    listing.CheckRoomFor(json.size());
  });
  listing.AddMetadata(array.name, json);
}

}  // namespace paddle_lite::io
