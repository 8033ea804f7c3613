// The directory of a zip archive, as PKWARE's APPNOTE describes it, with the 64-bit extensions.
//
// No library on our systems serves: Debian 12's minizip fails past 4 GiB, and libzip does not say
// where a member's bytes are.
#pragma once

#include <vector>

#include "framework/io/formats/zip/archive.h"

namespace paddle_lite::io {

// Its entries in order, with the sizes that they claim.
std::vector<ZipMember> ReadZipDirectory(const InputFile& file);

[[noreturn]] void FailAsDamagedZip(std::string_view what);

}  // namespace paddle_lite::io
