// What the layers above may use of tensor/, beside its public headers.
#pragma once

#include "framework/tensor/layout/alignment.h"
#include "framework/tensor/layout/overlap.h"
#include "framework/tensor/layout/overlap_search.h"
#include "framework/tensor/layout/strides.h"
#include "framework/tensor/storage/storage.h"
#include "framework/tensor/storage/tensor_access.h"
#include "framework/tensor/storage/tensors_in_use.h"
#include "framework/tensor/tracking/captured_tensors.h"
#include "framework/tensor/tracking/operand.h"
