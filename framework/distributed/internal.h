// What the layers above may use of distributed/, beside its public headers.
#pragma once

#include "framework/distributed/calls/messages.h"
#include "framework/distributed/group/background_work.h"
#include "framework/distributed/group/call_details.h"
#include "framework/distributed/group/exchange_bytes.h"
#include "framework/distributed/group/option_names.h"
#include "framework/distributed/group/run_collective.h"
#include "framework/distributed/local/interrupt.h"
