// The one engine that turns a Checkpoint's tensors into Tensors, whatever their format and place.
// CheckpointReader's members of the same names have the contracts.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/reader.h"

namespace paddle_lite::io {

// The rules of LoadOptions::dtype.
void CheckLoadDType(std::optional<DType> dtype);
DType LoadedDType(const StoredTensor& stored, std::optional<DType> dtype);

// These make new tensors.
Tensor ReadTensor(const Checkpoint& checkpoint, std::string_view name, Place place,
                  const LoadOptions& options);
Tensor ReadSlice(const Checkpoint& checkpoint, std::string_view name, const SafetensorsSlice& slice,
                 Place place, const LoadOptions& options);
std::map<std::string, Tensor> ReadAll(const Checkpoint& checkpoint, Place place,
                                      const LoadOptions& options);

// In read_into.cc. The first throws unless the box can be read as `dtype`.
void CheckBox(const StoredTensor& stored, std::span<const std::int64_t> offsets, const Shape& dims,
              DType dtype);
void ReadInto(const Checkpoint& checkpoint, std::span<const ReadRequest> requests,
              const LoadOptions& options);

// In map.cc.
Tensor Map(const Checkpoint& checkpoint, std::string_view name);

}  // namespace paddle_lite::io
