// What the layers above may use of platform/, beside its public headers.
#pragma once

// Small utilities.
#include "platform/base/atomic_stack.h"
#include "platform/base/bytes.h"
#include "platform/base/dtype_facts.h"
#include "platform/base/fail.h"
#include "platform/base/flag_mirror.h"
#include "platform/base/flag_table.h"
#include "platform/base/function_ref.h"
#include "platform/base/log.h"
#include "platform/base/simd.h"
#include "platform/base/small_float_format.h"
#include "platform/base/spin_lock.h"
#include "platform/base/text.h"
#include "platform/base/wait_timer.h"

// CUDA and its libraries. A build without CUDA defines only nvtx.h, runtime.h and virtual_memory.h.
#include "platform/cuda/cublas.h"
#include "platform/cuda/ipc.h"
#include "platform/cuda/nccl.h"
#include "platform/cuda/nvtx.h"
#include "platform/cuda/runtime.h"
#include "platform/cuda/shared_mapping.h"
#include "platform/cuda/virtual_memory.h"

// The operating system.
#include "platform/os/descriptor.h"
#include "platform/os/file_size_limit.h"
#include "platform/os/fork.h"
#include "platform/os/launcher.h"
#include "platform/os/machine.h"
#include "platform/os/pages.h"
#include "platform/os/parallel.h"
#include "platform/os/random.h"
#include "platform/os/shared_library.h"
#include "platform/os/threads.h"

// The progress and the failures of streams.
#include "platform/base/lazy.h"
#include "platform/os/read_text.h"
#include "platform/streams/capture.h"
#include "platform/streams/postponed_free.h"
#include "platform/streams/stream_access.h"
#include "platform/streams/timeline.h"
#include "platform/streams/work_outcome.h"
