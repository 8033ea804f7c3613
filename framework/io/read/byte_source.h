#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "framework/io/file/checksum.h"
#include "framework/io/file/direct_file.h"
#include "framework/io/file/input_file.h"
#include "framework/io/formats/encoded_bytes.h"

namespace paddle_lite::io {

// Where one thread gets stored bytes: from the page cache, past it, or from a decoder.
class ByteSource {
 public:
  // `direct`, if not null, has been started on the file. With `checksums`, it reads whole blocks,
  // and throws for one that is damaged.
  ByteSource(const InputFile& file, DirectBuffer* direct, const BlockChecksums* checksums)
      : file_(file), direct_(direct), checksums_(checksums) {}
  ByteSource(const InputFile& file, const EncodedBytes& encoded) : file_(file) {
    decoder_.emplace(file, encoded);
  }

  // As InputFile's.
  void Read(std::size_t offset, std::byte* buffer, std::size_t bytes);
  void Read(std::size_t offset, std::span<iovec> buffers);
  // As Decoder's, for encoded bytes.
  void Mark(std::size_t offset);
  void Finish();

 private:
  void ReadUnchecked(std::size_t offset, std::byte* buffer, std::size_t bytes);
  void ReadChecked(std::size_t offset, std::byte* buffer, std::size_t bytes);
  void ReadBlock(std::size_t begin, std::byte* buffer, std::size_t bytes);

  const InputFile& file_;
  DirectBuffer* direct_ = nullptr;
  std::optional<Decoder> decoder_;

  const BlockChecksums* checksums_ = nullptr;
  // The last block of which only a part was wanted.
  std::unique_ptr<std::byte[]> block_;
  std::optional<std::size_t> block_begin_;
};

}  // namespace paddle_lite::io
