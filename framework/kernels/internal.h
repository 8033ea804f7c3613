// What the layers above may use of kernels/, which has no public header.
#pragma once

#include "framework/kernels/convert.h"
#include "framework/kernels/cpu/cast.h"
#include "framework/kernels/cpu/gemm.h"
#include "framework/kernels/cpu/kernels.h"
#include "framework/kernels/cpu/runs.h"
#include "framework/kernels/cuda/collective.h"
#include "framework/kernels/cuda/kernels.h"
#include "framework/kernels/cuda/multicast.h"
#include "framework/kernels/cuda/recode.h"
#include "framework/kernels/indexed.h"
#include "framework/kernels/reduction.h"
#include "framework/kernels/scaled_sum.h"
#include "framework/kernels/strided.h"
