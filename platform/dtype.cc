#include "platform/dtype.h"

#include <algorithm>
#include <ostream>

#include "platform/base/dtype_facts.h"
#include "platform/base/fail.h"

namespace paddle_lite {

std::string ToString(DType dtype) { return FactsOf(dtype).name; }

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << ToString(dtype); }

DType ParseDType(std::string_view text) {
  const std::string name = ToLower(Trim(text));
  std::string known;
  for (const DType dtype : kAllDTypes) {
    const dtype_detail::Facts facts = FactsOf(dtype);
    if (name == facts.name) return dtype;
    if (!name.empty() && std::ranges::count(Split(facts.other_names, ' '), name) > 0) return dtype;
    known += StrCat(known.empty() ? "" : ", ", facts.name);
  }
  Fail(ErrorCode::kInvalidArgument, Quote(text), " is not a dtype. Use one of ", known, ".");
}

}  // namespace paddle_lite
