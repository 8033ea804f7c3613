// ToDLPack and FromDLPack. It needs no DLPack header.
#pragma once

#include "../framework/interop/dlpack.h"
