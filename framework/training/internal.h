// What the layers above may use of training/, beside its public headers.
#pragma once

#include "framework/training/saving/outcome.h"
