// What torch.save writes.
#pragma once

#include <vector>

#include "framework/io/formats/format.h"
#include "framework/io/formats/pickle/pickle.h"
#include "framework/io/formats/zip/archive.h"

namespace paddle_lite::io {

// Since PyTorch 1.6: a zip archive of one folder, with data.pkl and a file for each storage. The
// first throws for the other archives that PyTorch writes.
bool IsTorchArchive(const std::vector<ZipMember>& members);
FileListing ListTorchArchive(const InputFile& file, const std::vector<ZipMember>& members);

// Before that: five pickles, and then the storages. The first is this number.
inline constexpr std::string_view kOldTorchMagic = "119547037146038801333356";
// `cursor` is past the first.
FileListing ListOldTorchFile(FileCursor& cursor);

}  // namespace paddle_lite::io
