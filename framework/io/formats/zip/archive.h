// Zip archives, in which PyTorch and NumPy keep their files.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "framework/io/file/input_file.h"
#include "framework/io/formats/format.h"

namespace paddle_lite::io {

// With room for the few members of a PyTorch archive that are not storages.
inline constexpr std::size_t kMaxZipMembers = kMaxTensors + 100;
// A compressed pickle is unpacked into memory.
inline constexpr std::size_t kMaxUnpackedBytes = 100'000'000;

struct ZipMember {
  std::string name = {};
  EncodedRun data = {};  // Plain or deflated.

  bool compressed() const { return data.encoding != EncodedRun::Encoding::kPlain; }
  // The first `bytes`, or all if it has fewer.
  std::string ReadStart(const InputFile& file, std::size_t bytes) const;
};

// With a member, or with the end of an archive that has none.
inline bool StartsAsZip(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

// The files of the archive, sorted by name. No two have a name or a byte in common.
std::vector<ZipMember> ListZip(const InputFile& file);

// Null if there is none.
const ZipMember* FindMember(const std::vector<ZipMember>& members, std::string_view name);

// A compressed member's content, as a file in memory.
std::shared_ptr<const InputFile> Unpack(const InputFile& file, const ZipMember& member);

}  // namespace paddle_lite::io
