#include "framework/io/state/rank_shard.h"

#include "framework/io/state/sharding_info.h"
#include "framework/io/state/staging_folder.h"
#include "framework/io/write/write_tensors.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

FileContent ContentOf(const ShardBoxes& boxes) {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, Shape> offsets;
  for (const auto& [name, box] : boxes) {
    tensors.emplace(name, box.tensor);
    offsets.emplace(name, box.offsets);
  }
  return {tensors,
          {{"format", "pt"},
           {kShardingVersionKey, "1.0"},
           {kShardingInfoKey, RenderShardingInfo(offsets)},
           {kSavedStateKey, StrCat(kManifestVersion)}}};
}

}  // namespace

ManifestFile WriteRankShard(const std::filesystem::path& staging, const std::string& name,
                            const std::filesystem::path& replaced, const ShardBoxes& boxes,
                            const std::function<void(std::size_t, std::size_t)>& progress) {
  const FileContent content = CompleteSaveClause(replaced / name, [&] { return ContentOf(boxes); });
  ManifestFile entry = {content.bytes(), content.header.size(), {BlockBytesFor(content.bytes())}};
  WriteStagedFile(staging, name, replaced, content.bytes(), [&](OutputFile& file) {
    WriteTensors(content, file, {progress, &entry.checksums});
  });
  return entry;
}

}  // namespace paddle_lite::io
