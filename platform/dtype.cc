#include "platform/dtype.h"

#include <algorithm>
#include <array>
#include <ostream>

#include "platform/base/fail.h"

namespace paddle_lite {
namespace {

// In DType's order: the name, then its other spellings.
constexpr std::array<std::array<std::string_view, 4>, 15> kNames = {{
    {"bool"},
    {"int8", "i8"},
    {"uint8", "u8"},
    {"int16", "i16"},
    {"uint16", "u16"},
    {"int32", "i32"},
    {"uint32", "u32"},
    {"int64", "i64"},
    {"uint64", "u64"},
    {"float8_e4m3fn", "float8_e4m3", "fp8_e4m3", "f8_e4m3"},
    {"float8_e5m2", "fp8_e5m2", "f8_e5m2"},
    {"float16", "fp16", "f16", "half"},
    {"bfloat16", "bf16"},
    {"float32", "fp32", "f32", "float"},
    {"float64", "fp64", "f64", "double"},
}};
static_assert(kNames.size() == static_cast<std::size_t>(DType::kFloat64) + 1);

}  // namespace

std::string ToString(DType dtype) {
  return std::string(kNames.at(static_cast<std::size_t>(dtype))[0]);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << ToString(dtype); }

DType ParseDType(std::string_view text) {
  const std::string name = ToLower(Trim(text));
  std::string known;
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    if (!name.empty() && std::count(kNames[i].begin(), kNames[i].end(), name) > 0) {
      return static_cast<DType>(i);
    }
    known += StrCat(i == 0 ? "" : ", ", kNames[i][0]);
  }
  Fail(ErrorCode::kInvalidArgument, Quote(text), " is not a dtype. Use one of ", known, ".");
}

}  // namespace paddle_lite
