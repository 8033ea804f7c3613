#pragma once

#include <vector>

#include "framework/io/formats/format.h"
#include "framework/io/formats/zip/archive.h"

namespace paddle_lite::io {

// What numpy.save writes.
FileListing ListNpy(const InputFile& file);

// What numpy.savez writes: a zip archive of such files.
bool IsNpz(const std::vector<ZipMember>& members);
FileListing ListNpz(const InputFile& file, const std::vector<ZipMember>& members);

}  // namespace paddle_lite::io
