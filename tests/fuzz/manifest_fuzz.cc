// The input is a saved state's manifest, whose own checksum need not be right, or the offsets in a
// shard's metadata.
#include <filesystem>

#include "framework/io/state/manifest.h"
#include "framework/io/state/sharding_info.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {

bool Check(std::string_view input) {
  Accepts([&] { io::CheckManifestChecksum(input); });
  std::map<std::string, Shape> offsets;
  if (Accepts([&] { offsets = io::ParseShardingInfo(input); })) {
    Require(io::ParseShardingInfo(io::RenderShardingInfo(offsets)) == offsets, "offsets read back");
  }

  io::Manifest manifest;
  if (!Accepts([&] { manifest = io::ParseManifest(input); })) return !offsets.empty();
  for (const auto& [name, file] : manifest.files) {
    Require(std::filesystem::path(name.c_str()).filename() == name, "a file is in the folder");
    Require(file.checksums.values.size() * file.checksums.block_bytes >= file.bytes,
            "every byte has a checksum");
  }
  for (const auto& [name, tensor] : manifest.tensors) {
    Require(tensor.tied_to.empty() || manifest.tensors.at(tensor.tied_to).dims == tensor.dims,
            "tied tensors have one shape");
  }
  const std::string json = io::RenderManifest(manifest);
  Require(Accepts([&] { io::CheckManifestChecksum(json); }), "a manifest has its own checksum");
  Require(io::RenderManifest(io::ParseManifest(json)) == json, "a manifest reads back");
  return true;
}

}  // namespace paddle_lite::fuzz
