// Checkpoints in the safetensors format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../platform/export.h"
#include "../tensor/tensor.h"

namespace paddle_lite {

namespace io {
struct Checkpoint;
}  // namespace io

struct LoadOptions {
  // Called now and then on the calling thread with bytes of tensor data, and last with `done` equal
  // to `total`. Throwing from it cancels the load.
  std::function<void(std::size_t done, std::size_t total)> progress = {};
  // A floating dtype that floating tensors are cast to as they are read. The others keep theirs,
  // and so do a float8 tensor that has scales, and the scales of any quantised tensor. Progress and
  // limits count the bytes after the cast.
  std::optional<DType> dtype = std::nullopt;
};

// Indices `begin` up to `end` of one dimension, as Tensor::Slice takes them.
struct SafetensorsSlice {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  int dim = 0;
};

struct SaveOptions {
  std::map<std::string, std::string> metadata = {};
  // As in LoadOptions. A cancelled save leaves the old file.
  std::function<void(std::size_t done, std::size_t total)> progress = {};
};

// What a checkpoint holds, and its tensors on demand. It keeps no file open: reading from a file
// that has changed since the constructor saw it throws kPreconditionNotMet. Thread-safe.
class PADDLE_LITE_API SafetensorsReader {
 public:
  // `path` is a safetensors file, a shard index (*.json), a folder that holds one checkpoint, or a
  // model's folder in a hub's cache. Validates every shard's header, and reads no tensor.
  explicit SafetensorsReader(const std::string& path);

  // There is no empty reader: moving copies.
  SafetensorsReader(const SafetensorsReader&) = default;
  SafetensorsReader& operator=(const SafetensorsReader&) = default;

  // Sorted.
  const std::vector<std::string>& names() const;
  // These two, Read and ReadSlice throw kNotFound for any other name.
  Shape dims(std::string_view name) const;
  DType dtype(std::string_view name) const;
  // That of all shards. Where they disagree, the first by file name wins.
  const std::map<std::string, std::string>& metadata() const;

  // Each tensor has new storage of its own on `place`, and is complete when the call returns.
  Tensor Read(std::string_view name, Place place, const LoadOptions& options = {}) const;
  // A contiguous copy of one slice, such as a rank's share, without loading the rest.
  Tensor ReadSlice(std::string_view name, const SafetensorsSlice& slice, Place place,
                   const LoadOptions& options = {}) const;
  // Faster than a Read of each. Throws kResourceExhausted before reading if they do not all fit.
  std::map<std::string, Tensor> ReadAll(Place place, const LoadOptions& options = {}) const;

 private:
  std::shared_ptr<const io::Checkpoint> checkpoint_;
};

// SafetensorsReader(path).ReadAll(place, options).
PADDLE_LITE_API std::map<std::string, Tensor> LoadSafetensors(const std::string& path, Place place,
                                                              const LoadOptions& options = {});

// Writes tensors of any strides from any places to one file, after the work pending on them. The
// file is replaced atomically and grants the same access: a failure or a kill leaves the old one
// whole. A symbolic link at `path` is itself replaced, and the file that it pointed to is
// untouched. On a mount that cannot rename, replacing a file throws kUnimplemented.
PADDLE_LITE_API void SaveSafetensors(const std::string& path,
                                     const std::map<std::string, Tensor>& tensors,
                                     const SaveOptions& options = {});

}  // namespace paddle_lite
