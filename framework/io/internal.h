// What the layers above may use of io/, beside its public headers.
#pragma once

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/file/atomic_file.h"
#include "framework/io/formats/any_format.h"
#include "framework/io/formats/safetensors/format.h"
#include "framework/io/formats/safetensors/header.h"
#include "framework/io/read/piece_reader.h"
#include "framework/io/read/read_tensors.h"
#include "framework/io/state/coverage.h"
#include "framework/io/state/manifest.h"
#include "framework/io/state/names.h"
#include "framework/io/state/rank_shard.h"
#include "framework/io/state/staging_folder.h"
#include "framework/io/write/gather_buffer.h"
