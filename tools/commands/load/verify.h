#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "framework/io/reader.h"
#include "platform/internal.h"

namespace paddle_lite::tools {

// Reads each tensor back from its place, a MiB at a time, and throws at the first difference from
// the checkpoint at `path`. The bytes are read by other code than the loader's. So are safetensors
// headers; of another format, the library says where each tensor is, and itself reads those that
// are not plain runs of bytes. `progress` gets the bytes compared. With `dtype`, the values that
// LoadOptions would cast are first cast one at a time, and a NaN that was cast matches any NaN.
void Verify(const std::string& path, const std::map<std::string, Tensor>& tensors,
            FunctionRef<void(std::size_t)> progress, std::optional<DType> dtype = std::nullopt,
            const CheckpointOptions& which = {});

}  // namespace paddle_lite::tools
