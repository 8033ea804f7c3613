// The one engine that turns a Checkpoint's tensors into Tensors, whatever their format and place.
// SafetensorsReader's members of the same names have the contracts.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/safetensors.h"

namespace paddle_lite::io {

// Throws kNotFound.
const StoredTensor& FindTensor(const Checkpoint& checkpoint, std::string_view name);

Tensor ReadTensor(const Checkpoint& checkpoint, std::string_view name, Place place,
                  const LoadOptions& options);
Tensor ReadSlice(const Checkpoint& checkpoint, std::string_view name, const SafetensorsSlice& slice,
                 Place place, const LoadOptions& options);
std::map<std::string, Tensor> ReadAll(const Checkpoint& checkpoint, Place place,
                                      const LoadOptions& options);

}  // namespace paddle_lite::io
