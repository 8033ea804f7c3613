// What the layers above may use of offload/, beside its public headers.
#pragma once

#include "framework/offload/weights/weight_cache_access.h"
