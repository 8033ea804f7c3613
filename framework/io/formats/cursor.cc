#include "framework/io/formats/cursor.h"

#include <algorithm>

namespace paddle_lite::io {

void FailAsTruncated() {
  Fail(ErrorCode::kInvalidArgument,
       "the file is truncated or damaged: it ends before what it describes. Download or copy it "
       "again.");
}

std::string_view FileCursor::Refill(std::size_t least) {
  if (least > left()) FailAsTruncated();
  buffer_.resize(std::clamp(buffer_bytes_, least, left()));
  buffer_begin_ = position_;
  file_.Read(position_, buffer_.data(), buffer_.size());
  return buffer_;
}

}  // namespace paddle_lite::io
