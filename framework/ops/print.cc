#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <complex>
#include <ostream>
#include <vector>

#include "framework/ops/dispatch/format_values.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

constexpr std::string_view kOpening = "Tensor(";
constexpr std::int64_t kMostShown = 1000;
// What a shortened dimension shows at each end, unless that would still be too much in all.
constexpr std::int64_t kMostAtEachEnd = 3;

// `dims` without the middles that are left out.
Shape ShownDims(const Shape& dims) {
  Shape shown = dims;
  const auto count = [&] { return static_cast<std::int64_t>(CheckedBytes(shown, DType::kUInt8)); };
  for (std::int64_t ends = kMostAtEachEnd; count() > kMostShown; --ends) {
    for (int dim = 0; dim < dims.size(); ++dim) shown[dim] = std::min(dims[dim], 2 * ends);
  }
  return shown;
}

// Gives `shown` the two ends of each of the tensor's dimensions, from `dim` on.
void CopyEnds(const Tensor& shown, const Tensor& tensor, int dim) {
  if (dim == tensor.rank()) return shown.CopyFrom(tensor);
  const std::int64_t size = tensor.dim(dim);
  if (shown.dim(dim) == size) return CopyEnds(shown, tensor, dim + 1);
  const std::int64_t half = shown.dim(dim) / 2;
  CopyEnds(shown.Slice(0, half, dim), tensor.Slice(0, half, dim), dim + 1);
  CopyEnds(shown.Slice(half, 2 * half, dim), tensor.Slice(size - half, size, dim), dim + 1);
}

// The shortest text that tells `value` from its neighbours in `dtype`, or for a narrow float one of
// five digits at most.
std::string FormatFloat(double value, DType dtype) {
  constexpr int kDigitsOfNarrow = 5;
  if (std::isnan(value)) return "nan";
  std::array<char, 32> text;
  char* const last = text.data() + text.size();
  std::to_chars_result written;
  if (dtype == DType::kFloat64) {
    written = std::to_chars(text.data(), last, value);
  } else if (dtype == DType::kFloat32) {
    written = std::to_chars(text.data(), last, static_cast<float>(value));
  } else {
    written = std::to_chars(text.data(), last, value, std::chars_format::general, kDigitsOfNarrow);
  }
  return {text.data(), written.ptr};
}

// The shown elements in row-major order, each cast to T and formatted.
template <typename T, typename Format>
std::vector<std::string> FormatAs(const Tensor& tensor, const Shape& shown, const Format& format) {
  std::vector<T> values(CheckedBytes(shown, DType::kUInt8));
  CopyEnds(Wrap(values.data(), shown, DTypeOf<T>(), CPUPlace()), tensor, 0);
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const T& value : values) texts.push_back(format(value));
  return texts;
}

std::vector<std::string> FormatElements(const Tensor& tensor, const Shape& shown) {
  const DType dtype = tensor.dtype();
  const auto integer = [](auto value) { return std::to_string(value); };
  if (dtype == DType::kFloat4E2M1x2) {
    return FormatAs<std::uint8_t>(tensor.View(DType::kUInt8), shown, [](std::uint8_t bits) {
      constexpr std::string_view kDigits = "0123456789abcdef";
      return std::string{'0', 'x', kDigits[bits / 16], kDigits[bits % 16]};
    });
  }
  if (dtype == DType::kBool) {
    return FormatAs<std::uint8_t>(tensor, shown,
                                  [](std::uint8_t value) { return value != 0 ? "true" : "false"; });
  }
  if (IsComplex(dtype)) {
    return FormatAs<std::complex<double>>(tensor, shown, [&](std::complex<double> value) {
      const std::string imaginary = FormatFloat(value.imag(), PartOf(dtype));
      return StrCat(FormatFloat(value.real(), PartOf(dtype)), imaginary[0] == '-' ? "" : "+",
                    imaginary, "j");
    });
  }
  if (IsFloating(dtype)) {
    return FormatAs<double>(tensor, shown, [&](double value) { return FormatFloat(value, dtype); });
  }
  if (dtype == DType::kUInt64) return FormatAs<std::uint64_t>(tensor, shown, integer);
  return FormatAs<std::int64_t>(tensor, shown, integer);
}

// Appends dimensions `dim` and later as nested lists, a row to a line, and moves `next` past them.
void AppendLists(const Shape& dims, const Shape& shown, int dim, const std::string*& next,
                 std::string& text) {
  if (dim == dims.size()) {
    text += *next++;
    return;
  }
  const bool is_row = dim == dims.size() - 1;
  const std::string separator = is_row ? ", " : ",\n" + std::string(kOpening.size() + dim + 1, ' ');
  text += '[';
  for (std::int64_t i = 0; i < shown[dim]; ++i) {
    if (i > 0) text += separator;
    if (shown[dim] < dims[dim] && i == shown[dim] / 2) text += "..." + separator;
    AppendLists(dims, shown, dim + 1, next, text);
  }
  text += ']';
}

}  // namespace

std::string FormatValues(const Tensor& tensor) {
  if (tensor.numel() == 0) return "[]";
  try {
    const FailuresKeptForLater kept;  // The catch below would swallow their only report.
    const Shape shown = ShownDims(tensor.dims());
    const std::vector<std::string> elements = FormatElements(tensor, shown);
    const std::string* next = elements.data();
    std::string text;
    AppendLists(tensor.dims(), shown, 0, next, text);
    return text;
  } catch (const Error& error) {
    return StrCat("<", error.what(), ">");
  }
}

std::string ToString(const Tensor& tensor) {
  if (!tensor.IsInitialized()) return StrCat(kOpening, "<no memory>, shape=", tensor.dims(), ")");
  return StrCat(kOpening, FormatValues(tensor), ", shape=", tensor.dims(),
                ", dtype=", tensor.dtype(), ", place=", tensor.place(), ")");
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << ToString(tensor);
}

}  // namespace paddle_lite
