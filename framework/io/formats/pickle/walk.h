// From a pickle's nested containers to tensors and metadata with dotted names.
#pragma once

#include <cstddef>
#include <string>

#include "framework/io/formats/listing_builder.h"
#include "framework/io/formats/pickle/pickle.h"
#include "framework/io/formats/pickle/torch_tensor.h"

namespace paddle_lite::io {

inline constexpr std::size_t kMaxPickleDepth = 100;

// Adds what the pickle holds under `name`, which is empty for a whole file. It passes over an
// unknown object, unless that would lose a tensor.
void WalkPickle(const Pickle& pickle, const TorchStorages& storages, const std::string& name,
                ListingBuilder& listing);

// The array in what paddle.save writes for a tensor outside a state dict, or else null.
const PickleValue* UnwrapPaddleTensor(const PickleValue& value);

}  // namespace paddle_lite::io
