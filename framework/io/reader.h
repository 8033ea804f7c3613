// Reading checkpoints of any format: safetensors, PyTorch, Paddle, GGUF and NumPy.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../platform/export.h"
#include "../tensor/tensor.h"
#include "safetensors.h"

namespace paddle_lite {

struct CheckpointOptions {
  // Picks among a folder's checkpoints: "fp16" for model.fp16.safetensors, "Q4_K_M" for
  // llama-Q4_K_M.gguf.
  std::string variant = {};
  // An absent shard is then an error only for a call that needs it, as ReadAll does.
  bool allow_missing_shards = false;
};

// What the bytes of a quantised tensor stand for.
struct Blocks {
  std::string type = {};  // As its format names it: "Q4_K", "F6_E2M3".
  Shape dims = {};        // In values.
};

// Fills `into`, of any place, strides and dtype, from the box of its dims that starts at `offsets`
// in the stored tensor. With no offsets, the dims must be the stored tensor's.
struct ReadRequest {
  std::string name = {};
  Tensor into = {};
  std::vector<std::int64_t> offsets = {};
};

// What a checkpoint holds, and its tensors on demand. It keeps up to 256 files open, and goes on
// reading them after others are renamed over them. Reading from any other file that has changed, or
// from one that was rewritten in place, throws kPreconditionNotMet. Thread-safe.
class PADDLE_LITE_API CheckpointReader {
 public:
  // `path` is a file, whose content tells its format, a shard index (*.json), a folder that holds
  // one checkpoint, or a model's folder in a hub's cache. Validates every shard, and reads no
  // tensor. Nothing in a file is ever run.
  explicit CheckpointReader(const std::string& path, const CheckpointOptions& options = {});

  // There is no empty reader: moving copies.
  CheckpointReader(const CheckpointReader&) = default;
  CheckpointReader& operator=(const CheckpointReader&) = default;

  // Sorted. They include those that an index puts in an absent shard.
  const std::vector<std::string>& names() const;
  bool contains(std::string_view name) const;
  // That of all shards. Where they disagree, the first by file name wins.
  const std::map<std::string, std::string>& metadata() const;

  // Whatever takes a name below throws kNotFound for an unknown one, or if its shard is absent.
  Shape dims(std::string_view name) const;
  DType dtype(std::string_view name) const;
  // For a tensor that comes as uint8 rows of blocks. Nothing for the others.
  std::optional<Blocks> blocks(std::string_view name) const;

  // Each tensor is contiguous, has new storage on `place`, and is complete when the call returns.
  Tensor Read(std::string_view name, Place place, const LoadOptions& options = {}) const;
  // One slice, such as a rank's share, without loading the rest.
  Tensor ReadSlice(std::string_view name, const SafetensorsSlice& slice, Place place,
                   const LoadOptions& options = {}) const;
  // Faster than a Read of each, and names that the file ties give one tensor. Throws
  // kResourceExhausted before reading if they do not all fit.
  std::map<std::string, Tensor> ReadAll(Place place, const LoadOptions& options = {}) const;

  // Serves all the requests, after the work pending on their tensors, and has finished when it
  // returns. It checks them all before it writes any. Of two for the very same view the later one
  // counts, and any other two may not overlap. `options.dtype` must be unset.
  void ReadInto(const std::vector<ReadRequest>& requests, const LoadOptions& options = {}) const;

  // The file's own pages as a read-only CPU tensor with the stored strides, which may outlive the
  // reader. A tensor that is unaligned, compressed or otherwise encoded is copied instead. While it
  // lives, the file must not be rewritten in place: its values would change, and a truncation would
  // raise SIGBUS.
  Tensor Map(std::string_view name) const;

 private:
  friend struct CheckpointReaderAccess;

  std::shared_ptr<const io::Checkpoint> checkpoint_;
};

// CheckpointReader(path, which).ReadAll(place, options).
PADDLE_LITE_API std::map<std::string, Tensor> LoadCheckpoint(const std::string& path, Place place,
                                                             const LoadOptions& options = {},
                                                             const CheckpointOptions& which = {});

}  // namespace paddle_lite
