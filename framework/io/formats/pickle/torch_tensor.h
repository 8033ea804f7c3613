// How PyTorch pickles a tensor: as a call that makes a view of a storage, which is kept elsewhere.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "framework/io/formats/format.h"
#include "framework/io/formats/pickle/pickle.h"

namespace paddle_lite::io {

// Where a file keeps its storages, by their keys.
struct TorchStorages {
  std::map<std::string, EncodedRun, std::less<>> runs = {};
  bool big_endian = false;
};

// What a pickle says of a storage.
struct TorchStorageId {
  // Nothing unless `value` is a well-formed id of a storage.
  static std::optional<TorchStorageId> Of(const PickleValue& value);

  std::string_view key;
  std::string_view type;  // Such as "FloatStorage".
  std::int64_t first;  // Element, which only the oldest files' views of storages make other than 0.

  // Throws for a type that we lack.
  DType dtype() const;
};

struct TorchTensorCall {
  // Nothing unless `object` is a plain, dense tensor, of any subclass.
  static std::optional<TorchTensorCall> Of(const PickleValue& object);

  ListedTensor List(std::string name, const TorchStorages& storages) const;

  std::string_view function;
  const PickleValue* arguments;
  const PickleValue* attributes;  // What Python code has set on it, or null.
};

// Whether it is a storage, or a tensor of any kind.
bool IsTorchData(const PickleValue& value);

}  // namespace paddle_lite::io
