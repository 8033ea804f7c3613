#include "framework/io/checkpoint/file_name.h"
#include "framework/io/file/atomic_file.h"
#include "framework/io/safetensors.h"
#include "framework/io/write/write_tensors.h"
#include "platform/internal.h"

namespace paddle_lite {

void SaveSafetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                     const SaveOptions& options) {
  const io::FileContent content = io::CompleteSaveClause(path, [&] {
    if (io::IsIndexName(path)) {
      Fail(ErrorCode::kInvalidArgument,
           "a *.json file is a shard index, and a save writes one file. Name it *.safetensors.");
    }
    return io::FileContent(tensors, options.metadata);
  });
  io::AtomicFile file(path);
  io::WriteTensors(content, file.Start(content.bytes()), {.progress = options.progress});
  file.Commit();
}

}  // namespace paddle_lite
