#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "framework/tensor/tensor.h"
#include "platform/internal.h"

namespace paddle_lite::tools {

// Reads each tensor back from its place, a MiB at a time, and throws at the first difference from
// the checkpoint at `path`. The library says only which file holds a tensor and whether it is
// quantised: the headers are parsed and the bytes are read by other code than the loader's.
// `progress` gets the bytes compared. With `dtype`, the values that LoadOptions would cast are
// first cast one at a time, and a NaN that was cast matches any NaN.
void Verify(const std::string& path, const std::map<std::string, Tensor>& tensors,
            FunctionRef<void(std::size_t)> progress, std::optional<DType> dtype = std::nullopt);

}  // namespace paddle_lite::tools
