// DLPack's Python protocol, in both directions.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "framework/interop/internal.h"
#include "framework/tensor/tensor.h"

namespace paddle_lite::python {

// The keywords of __dlpack__.
struct ExportRequest {
  std::optional<std::intptr_t> stream;
  std::optional<std::pair<int, int>> max_version;
  std::optional<std::pair<int, int>> dl_device;
  std::optional<bool> copy;
};

nanobind::object ToCapsule(const Tensor& tensor, const ExportRequest& request);

// Null unless it is an unused capsule of our own.
dlpack::ExportState* ExportIn(nanobind::handle capsule);

struct Imported {
  Tensor tensor;
  // A device tensor is ready on this API's CurrentStream, even where it is null.
  const dlpack::ExchangeApi* api = nullptr;
  // What was imported. A tensor with a version shares it with the one given. See Note [Versions].
  nanobind::object source = {};
};

// Views the memory of a DLPack producer, or consumes a capsule.
Imported ImportObject(nanobind::handle given);

}  // namespace paddle_lite::python
