#include "framework/io/formats/other_formats.h"

#include <algorithm>
#include <array>

#include "framework/io/formats/gguf/format.h"
#include "framework/io/formats/numpy/npy_header.h"
#include "framework/io/formats/pickle/pickle.h"
#include "framework/io/formats/zip/archive.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

[[noreturn]] void Refuse(std::string_view format, std::string_view way_out) {
  Fail(ErrorCode::kInvalidArgument, "it is ", format, ". ", way_out);
}

bool HasAt(std::string_view start, std::size_t offset, std::string_view magic) {
  return start.size() > offset && start.substr(offset).starts_with(magic);
}

// Two versions and a count of levels, all 0, a description's length, and its first field's tag.
bool StartsAsPaddleParameters(std::string_view start) {
  return start.find_first_not_of('\0') == 16 && HasAt(start, 17, {"\0\0\0\x08", 4});
}

// Those that CheckpointReader takes.
void RefuseReadableFormats(std::string_view start) {
  constexpr std::string_view kWayOut = "LoadCheckpoint reads such files, and this call does not.";
  if (StartsAsZip(start)) Refuse("a zip archive, as PyTorch's torch.save writes", kWayOut);
  if (StartsAsPickle(start)) Refuse("a Python pickle, as older PyTorch and Paddle write", kWayOut);
  if (start.starts_with(kGgufMagic)) Refuse("a GGUF file", kWayOut);
  if (start.starts_with(kNpyMagic)) Refuse("a NumPy array", kWayOut);
}

void RefuseOtherModels(std::string_view start, std::string_view path) {
  if (start.starts_with("\x89HDF")) {
    Refuse("an HDF5 file", "Read it with h5py or Keras, and save its arrays with numpy.savez.");
  }
  if (StartsAsPaddleParameters(start) || path.ends_with(".pdmodel")) {
    Refuse("part of a Paddle inference model (*.pdiparams, *.pdmodel), whose weights have no names",
           "Convert it: paddle.save(paddle.jit.load(prefix).state_dict(), 'model.pdparams').");
  }
  if (HasAt(start, 257, "ustar")) {
    Refuse("a tar archive",
           "Unpack it. If it is a checkpoint of PyTorch 0.1, load it and save it again there.");
  }
  if (start.starts_with("lmgg") || start.starts_with("fmgg") || start.starts_with("tjgg")) {
    Refuse("a GGML file", "Convert it to GGUF with llama.cpp.");
  }
  constexpr std::string_view kDownload = "Download the model's safetensors files, or convert it.";
  if (HasAt(start, 4, "TFL3")) Refuse("a TensorFlow Lite model", kDownload);
  if (path.ends_with(".onnx") && start.starts_with('\x08')) Refuse("an ONNX model", kDownload);
  if (path.ends_with(".msgpack") && !start.empty() && (start[0] & 0x80) != 0) {
    Refuse("a Flax checkpoint", kDownload);
  }
}

}  // namespace

bool HasModelExtension(std::string_view name) {
  constexpr std::array kEndings = {".bin",      ".pt",         ".pth",     ".ckpt",  ".gguf",
                                   ".onnx",     ".h5",         ".msgpack", ".keras", ".tflite",
                                   ".pdparams", ".pdiparams",  ".npz",     ".npy",   ".pdopt",
                                   ".distcp",   ".safetensors"};
  return std::any_of(kEndings.begin(), kEndings.end(),
                     [&](const char* ending) { return name.ends_with(ending); });
}

void RefuseOtherFormats(std::string_view start, std::string_view path) {
  RefuseReadableFormats(start);
  RefuseOtherModels(start, path);
  if (start.starts_with("\x1f\x8b\x08")) Refuse("compressed with gzip", "Unpack it first.");
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    Refuse("UTF-16 text", "Save a shard index as UTF-8.");
  }

  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  const std::string text = ToLower(Trim(start));
  if (text.starts_with("version https://git-lfs")) {
    Refuse("a Git LFS pointer", "Run `git lfs pull` to fetch the real file.");
  }
  if (text.starts_with("<!") || text.starts_with("<html") || text.starts_with("<?xml")) {
    Refuse("an HTML or XML page", "The download failed, or its address was that of a web page.");
  }
}

}  // namespace paddle_lite::io
