// The process's PyTorch, which the extension never imports itself. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "framework/interop/internal.h"

namespace paddle_lite::python {

// The module, or null if it has not been imported.
nanobind::handle LoadedTorch();

bool IsTorchTensor(nanobind::handle object);

// Raises RuntimeError if the loaded PyTorch is older than the package supports.
void CheckTorchVersion();

// The ranks of torch.distributed, once it has been initialised.
std::optional<int> TorchWorldSize();

// Whether torch.multiprocessing.spawn started this process.
bool SpawnedByTorch();

// Whether the multiprocessing module did, for that function or any other.
bool IsMultiprocessingChild();

// That of a tensor type, or null if it has none that we can read.
const dlpack::ExchangeApi* ExchangeApiOf(nanobind::handle type);

// PyTorch's, or null if PyTorch has not been imported. Before 2.10 it has none, and the result has
// only current_stream.
const dlpack::ExchangeApi* TorchExchangeApi();

}  // namespace paddle_lite::python
