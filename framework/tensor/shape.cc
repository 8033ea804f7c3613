#include "framework/tensor/shape.h"

#include <ostream>

#include "platform/internal.h"

namespace paddle_lite {

void Shape::ThrowTooLong() {
  Fail(ErrorCode::kInvalidArgument, "A tensor has at most ", kMaxRank,
       " dimensions. Merge some of them.");
}

void Shape::ThrowOutOfRange(int index) const {
  Fail(ErrorCode::kOutOfRange, "Shape ", *this, " has no dimension ", index, ": it has ", size_,
       ".");
}

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (int i = 0; i < shape.size(); ++i) text += StrCat(i == 0 ? "" : ", ", shape[i]);
  return text + "]";
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << ToString(shape); }

}  // namespace paddle_lite
