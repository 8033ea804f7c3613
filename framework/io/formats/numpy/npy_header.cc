#include "framework/io/formats/numpy/npy_header.h"

#include <algorithm>
#include <cstring>

#include "framework/io/formats/cursor.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

constexpr std::size_t kLengthAt = kNpyMagic.size() + 2;

std::size_t LengthBytes(std::string_view start) { return start[kNpyMagic.size()] == 1 ? 2 : 4; }

// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, with its keys in any order.
class DictParser {
 public:
  DictParser(std::string_view text, std::string_view name) : rest_(text), name_(name) {}

  NpyHeader Parse() {
    NpyHeader header;
    std::vector<std::string_view> keys;
    Expect("{");
    while (!Accept("}")) {
      const std::string_view key = Quoted();
      if (std::ranges::count(keys, key) > 0) Refuse();
      keys.push_back(key);
      Expect(":");
      if (key == "descr") {
        header.type = Type();
      } else if (key == "fortran_order") {
        header.column_major = Accept("True");
        if (!header.column_major) Expect("False");
      } else if (key == "shape") {
        header.dims = Dims();
      } else {
        Refuse();
      }
      Accept(",");
    }
    if (keys.size() != 3) Refuse();
    return header;
  }

 private:
  [[noreturn]] void Refuse() const {
    Fail(kInvalidArgument, "array ", Quote(name_), " has a malformed header, at ",
         Quote(rest_.substr(0, 32)), ".");
  }

  bool Accept(std::string_view token) {
    rest_ = Trim(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void Expect(std::string_view token) {
    if (!Accept(token)) Refuse();
  }
  std::string_view TakeUpTo(std::size_t end) {
    if (end == std::string_view::npos) Refuse();
    const std::string_view taken = rest_.substr(0, end);
    rest_.remove_prefix(end);
    return taken;
  }

  std::string_view Quoted() {
    const char* const quote = Accept("\"") ? "\"" : "'";
    if (*quote == '\'') Expect(quote);
    const std::string_view text = TakeUpTo(rest_.find(quote));
    Expect(quote);
    return text;
  }

  NumpyType Type() {
    if (!Accept("[")) return NumpyType(Quoted());
    Fail(kUnimplemented, "array ", Quote(name_),
         " is structured. In NumPy, save each field as an array of its own.");
  }

  Shape Dims() {
    Shape dims;
    Expect("(");
    while (!Accept(")")) {
      const auto dim = ParseNumber<std::int64_t>(TakeUpTo(rest_.find_first_not_of("0123456789")));
      if (!dim) Refuse();
      CheckRank(name_, dims.size() + 1);
      dims.push_back(*dim);
      Accept("L");  // Python 2 wrote it.
      Accept(",");
    }
    return dims;
  }

  std::string_view rest_;
  std::string_view name_;
};

}  // namespace

std::size_t NpyDataStart(std::string_view start, std::string_view name) {
  if (start.size() < kNpyPrefixBytes) FailAsTruncated();
  const char version = start[kNpyMagic.size()];
  if (!start.starts_with(kNpyMagic) || version < 1 || version > 3) {
    Fail(kInvalidArgument, "array ", Quote(name), " is not in NumPy's format, versions 1 to 3.");
  }
  std::size_t length = 0;
  std::memcpy(&length, start.data() + kLengthAt, LengthBytes(start));
  if (length > kMaxNpyHeaderBytes) {
    Fail(kOutOfRange, "array ", Quote(name), " has a header of ", length, " bytes, and may have ",
         kMaxNpyHeaderBytes, ".");
  }
  return kLengthAt + LengthBytes(start) + length;
}

NpyHeader ParseNpyHeader(std::string_view start, std::string_view name) {
  return DictParser(start.substr(kLengthAt + LengthBytes(start)), name).Parse();
}

}  // namespace paddle_lite::io
