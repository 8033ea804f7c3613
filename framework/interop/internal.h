// What the layers above may use of interop/, beside its public headers.
#pragma once

#include "framework/interop/exchange/dlpack_abi.h"
#include "framework/interop/exchange/dlpack_convert.h"
#include "framework/interop/exchange/shared_tensors.h"
