#include "framework/io/read/byte_source.h"

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

void ByteSource::Read(std::size_t offset, std::byte* buffer, std::size_t bytes) {
  if (decoder_) return CompleteClause(file_, [&] { decoder_->Read(offset, buffer, bytes); });
  const std::size_t done = direct_ != nullptr ? direct_->Read(offset, buffer, bytes) : 0;
  file_.Read(offset + done, buffer + done, bytes - done);
}

void ByteSource::Read(std::size_t offset, std::span<iovec> buffers) {
  if (!decoder_ && direct_ == nullptr) return file_.Read(offset, buffers);
  for (const iovec& buffer : buffers) {
    Read(offset, static_cast<std::byte*>(buffer.iov_base), buffer.iov_len);
    offset += buffer.iov_len;
  }
}

void ByteSource::Mark(std::size_t offset) {
  CompleteClause(file_, [&] { decoder_->Mark(offset); });
}

void ByteSource::Finish() {
  CompleteClause(file_, [&] { decoder_->Finish(); });
}

}  // namespace paddle_lite::io
