#include "framework/io/formats/other_formats.h"

#include <algorithm>
#include <array>

#include "platform/internal.h"

namespace paddle_lite::io {

bool HasModelExtension(std::string_view name) {
  constexpr std::array kEndings = {".bin",  ".pt", ".pth",     ".ckpt",    ".gguf",
                                   ".onnx", ".h5", ".msgpack", ".pdparams"};
  return std::any_of(kEndings.begin(), kEndings.end(),
                     [&](const char* ending) { return name.ends_with(ending); });
}

void RefuseOtherFormats(std::string_view start) {
  const auto refuse = [](const char* format, const char* way_out) {
    Fail(ErrorCode::kInvalidArgument, "it is ", format, ". ", way_out);
  };
  constexpr const char* kConvert = "Download the model's safetensors files, or convert it.";
  if (start.starts_with("PK\3\4"))
    refuse("a zip archive, as PyTorch's torch.save writes", kConvert);
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    refuse("a Python pickle, as older PyTorch and Paddle write", kConvert);
  }
  if (start.starts_with("GGUF")) refuse("a GGUF file", kConvert);
  if (start.starts_with("\x89HDF")) refuse("an HDF5 file", kConvert);
  if (start.starts_with("\x1f\x8b\x08")) refuse("compressed with gzip", "Unpack it first.");
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    refuse("UTF-16 text", "Save a shard index as UTF-8.");
  }

  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  const std::string text = ToLower(Trim(start));
  if (text.starts_with("version https://git-lfs")) {
    refuse("a Git LFS pointer", "Run `git lfs pull` to fetch the real file.");
  }
  if (text.starts_with("<!") || text.starts_with("<html") || text.starts_with("<?xml")) {
    refuse("an HTML or XML page", "The download failed, or its address was that of a web page.");
  }
}

}  // namespace paddle_lite::io
