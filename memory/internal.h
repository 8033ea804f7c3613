// What the layers above may use of memory/, beside its public headers.
#pragma once

#include "memory/pool/allocation_access.h"
#include "memory/pool/limit.h"
#include "memory/recording/recording_file.h"
#include "memory/system/system_allocator.h"
#include "memory/transfer/host_copy.h"
#include "memory/transfer/staging_buffer.h"
