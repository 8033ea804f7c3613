#pragma once

#include <memory>

#include "framework/io/formats/pickle/pickle.h"
#include "framework/io/formats/zip/archive.h"

namespace paddle_lite::io {

// The pickle that starts `start` bytes into a member of a zip archive.
inline Pickle ParseMember(const InputFile& file, const ZipMember& member, std::size_t start) {
  const std::shared_ptr<const InputFile> copy =
      member.compressed() ? Unpack(file, member) : nullptr;
  const std::size_t begin = copy ? 0 : member.data.offset;
  FileCursor cursor(copy ? *copy : file, begin + start, begin + member.data.bytes);
  return Pickle(cursor, copy);
}

}  // namespace paddle_lite::io
