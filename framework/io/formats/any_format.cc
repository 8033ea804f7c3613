#include "framework/io/formats/any_format.h"

#include <algorithm>

#include "framework/io/formats/gguf/format.h"
#include "framework/io/formats/numpy/format.h"
#include "framework/io/formats/numpy/npy_header.h"
#include "framework/io/formats/other_formats.h"
#include "framework/io/formats/paddle.h"
#include "framework/io/formats/pytorch/format.h"
#include "framework/io/formats/safetensors/format.h"
#include "framework/io/formats/safetensors/header.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

FileListing ListArchive(const InputFile& file) {
  const std::vector<ZipMember> members = ListZip(file);
  if (IsTorchArchive(members)) return ListTorchArchive(file, members);
  if (IsNpz(members)) return ListNpz(file, members);
  if (FindMember(members, "model.weights.h5") != nullptr) {
    Fail(kUnimplemented, "it is a Keras archive, with its weights in HDF5. In Keras, save ",
         "model.get_weights() with numpy.savez.");
  }
  Fail(kInvalidArgument, "it is a zip archive, but neither PyTorch's nor NumPy's. It holds ",
       Quote(members.front().name), ". Unpack it first.");
}

FileListing ListPickles(const InputFile& file) {
  FileCursor cursor(file, 0, file.version().size);
  const Pickle first(cursor);
  if (first.root().short_text() == kOldTorchMagic) return ListOldTorchFile(cursor);
  RefuseTrailingBytes(cursor);
  return ListPaddlePickle(first);
}

FileListing ListAny(const InputFile& file) {
  const std::string start = file.ReadText(0, std::min(file.version().size, kSniffBytes));
  // It has no magic number, and its header's length could look like any of the others'.
  if (StartsAsSafetensors(start)) return kSafetensors.list(file);
  if (StartsAsZip(start)) return ListArchive(file);
  if (start.starts_with(kGgufMagic)) return ListGguf(file);
  if (start.starts_with(kNpyMagic)) return ListNpy(file);
  // A pickle of protocol 1 starts with its first value.
  if (StartsAsPickle(start) || start.starts_with(StrCat("L", kOldTorchMagic))) {
    return ListPickles(file);
  }
  RefuseOtherFormats(start, file.version().path);
  Fail(kInvalidArgument,
       "it is not a safetensors file, which starts with a header's length, at most ",
       kMaxHeaderBytes,
       ", and a JSON object, nor one of PyTorch, Paddle, GGUF or NumPy. It starts with ",
       Quote(start.substr(0, 32)), ".");
}

constexpr std::string_view kPreferred[] = {".safetensors"};
constexpr std::string_view kModels[] = {".bin",  ".pt",       ".pth", ".pth.tar",
                                        ".ckpt", ".pdparams", ".gguf"};
// These often lie beside a model, as its statistics or its optimizer's state.
constexpr std::string_view kLastResort[] = {".npz", ".npy", ".pdopt"};
constexpr Extensions kExtensions[] = {kPreferred, kModels, kLastResort};

}  // namespace

constinit const Format kAnyFormat = {"checkpoint", kExtensions, ListAny};

}  // namespace paddle_lite::io
