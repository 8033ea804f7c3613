// The input is read as a place and as a dtype, and is escaped.
#include "platform/base/text.h"
#include "platform/dtype.h"
#include "platform/place.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {

bool Check(std::string_view input) {
  const std::string escaped = Escape(input);
  Require(IsPrintable(escaped), "escaped text is printable");
  Require((escaped == input) == IsPrintable(input), "only text that needs it is escaped");

  Place place = CPUPlace();
  const bool is_place = Accepts([&] { place = ParsePlace(input); });
  if (is_place) Require(ParsePlace(ToString(place)) == place, "a place reads back");

  DType dtype = {};
  const bool is_dtype = Accepts([&] { dtype = ParseDType(input); });
  if (is_dtype) Require(ParseDType(ToString(dtype)) == dtype, "a dtype reads back");

  Require(!is_place || !is_dtype, "no text is both a place and a dtype");
  return is_place || is_dtype;
}

}  // namespace paddle_lite::fuzz
