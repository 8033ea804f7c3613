#include "framework/io/read/byte_source.h"

#include <algorithm>
#include <cstring>

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

void ByteSource::Read(std::size_t offset, std::byte* buffer, std::size_t bytes) {
  if (decoder_) return CompleteClause(file_, [&] { decoder_->Read(offset, buffer, bytes); });
  if (checksums_ != nullptr) return ReadChecked(offset, buffer, bytes);
  ReadUnchecked(offset, buffer, bytes);
}

void ByteSource::ReadUnchecked(std::size_t offset, std::byte* buffer, std::size_t bytes) {
  const std::size_t done = direct_ != nullptr ? direct_->Read(offset, buffer, bytes) : 0;
  file_.Read(offset + done, buffer + done, bytes - done);
}

void ByteSource::ReadChecked(std::size_t offset, std::byte* buffer, std::size_t bytes) {
  const std::size_t block_bytes = checksums_->block_bytes;
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t begin = RoundDown(offset + done, block_bytes);
    const std::size_t size = std::min(block_bytes, file_.version().size - begin);
    const std::size_t skipped = offset + done - begin;
    const std::size_t wanted = std::min(size - skipped, bytes - done);
    if (wanted == size) {
      ReadBlock(begin, buffer + done, size);
    } else {
      if (!block_) block_ = std::make_unique_for_overwrite<std::byte[]>(block_bytes);
      if (block_begin_ != begin) ReadBlock(begin, block_.get(), size);
      block_begin_ = begin;
      std::memcpy(buffer + done, block_.get() + skipped, wanted);
    }
    done += wanted;
  }
}

void ByteSource::ReadBlock(std::size_t begin, std::byte* buffer, std::size_t bytes) {
  ReadUnchecked(begin, buffer, bytes);
  if (Checksum(buffer, bytes) == checksums_->values[begin / checksums_->block_bytes]) return;
  file_.CheckUnchanged();  // That would be the real cause.
  Fail(ErrorCode::kInvalidArgument, "Cannot load ", Quote(file_.version().path),
       ": it is damaged. Bytes ", begin, " to ", begin + bytes,
       " do not have the checksum that was saved. Copy the file again, or load another state.");
}

void ByteSource::Read(std::size_t offset, std::span<iovec> buffers) {
  if (!decoder_ && direct_ == nullptr && checksums_ == nullptr) return file_.Read(offset, buffers);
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
