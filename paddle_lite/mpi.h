// GroupFromMpi. Link paddle_lite::mpi.
#pragma once

#include "../framework/distributed/mpi.h"
