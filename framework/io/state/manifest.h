// The file that makes a folder of ranks' shards a saved state. docs/formats.md describes it.
//
// Errors here are clauses, to follow "Cannot load FILE: ".
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "framework/io/file/checksum.h"
#include "framework/io/formats/format.h"

namespace paddle_lite::io {

inline constexpr int kManifestVersion = 1;
inline constexpr std::size_t kMaxManifestBytes = 200'000'000;
inline constexpr std::size_t kMaxStateFiles = 100'000;
// Of all the files together.
inline constexpr std::size_t kMaxStatePieces = 10'000'000;
inline constexpr std::size_t kMaxStateHeaderBytes = 4'000'000'000;

struct ManifestTensor {
  DType dtype = DType::kFloat32;
  Shape dims = {};
  std::string tied_to = {};  // Another tensor that was the same memory, and is tied to none.
};

struct ManifestFile {
  std::size_t bytes = 0;
  std::size_t header_bytes = 0;
  BlockChecksums checksums = {};
};

struct Manifest {
  Metadata metadata = {};
  std::map<std::string, ManifestTensor> tensors = {};
  std::map<std::string, ManifestFile> files = {};
};

// Small blocks keep the read of a small tensor short, and few keep the manifest small.
std::size_t BlockBytesFor(std::size_t file_bytes);

std::string RenderManifest(const Manifest& manifest);
// Throws unless the text ends in its own checksum, as that of every version does.
void CheckManifestChecksum(std::string_view json);
// Checks all else that the manifest alone can show.
Manifest ParseManifest(std::string_view json);

}  // namespace paddle_lite::io
