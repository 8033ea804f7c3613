// The CUDA streams that other frameworks work on. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "framework/interop/internal.h"
#include "platform/stream.h"

namespace paddle_lite::python {

// The stream that the framework works on now at `place`, a device. With no `api`, the legacy
// default stream. Frameworks keep their streams for good, so it stays borrowed.
Stream CurrentStream(const dlpack::ExchangeApi* api, Place place);

// Where PyTorch would queue a copy of pinned memory now, if it can and the memory is CUDA's.
std::optional<Stream> TorchCopyStream();

}  // namespace paddle_lite::python
