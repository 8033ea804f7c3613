// What the layers above may use of ops/, beside its public headers.
#pragma once

#include "framework/ops/dispatch/format_values.h"
#include "framework/ops/dispatch/kernel_view.h"
#include "framework/ops/dispatch/matmul_into.h"
#include "framework/ops/dispatch/scaled_product.h"
