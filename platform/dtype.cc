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

void CheckCast(DType to, DType from) {
  if (CanCast(to, from)) return;
  if (to == DType::kFloat4E2M1x2 || from == DType::kFloat4E2M1x2) {
    Fail(ErrorCode::kInvalidArgument, "Cannot cast ", from, " to ", to, ": an element of ",
         DType::kFloat4E2M1x2, " packs two values. Keep the dtype, or pack and unpack the bytes ",
         "in your own code.");
  }
  Fail(ErrorCode::kInvalidArgument, "Cannot cast ", from, " to ", to,
       ": that would drop the imaginary part. Use complex64 or complex128.");
}

const char* HowToGetFloat32(DType dtype) {
  if (CanCast(DType::kFloat32, dtype)) return "Cast it to float32 first.";
  if (IsComplex(dtype)) return "Keep the real and imaginary parts in real tensors.";
  return "Unpack it to float32 in your own code first.";
}

void RefuseStorageOnly(std::string_view what, DType dtype) {
  if (!IsStorageOnly(dtype)) return;
  Fail(ErrorCode::kInvalidArgument, what, " does not take ", dtype,
       ", which is only for storing and copying. ", HowToGetFloat32(dtype));
}

}  // namespace paddle_lite
