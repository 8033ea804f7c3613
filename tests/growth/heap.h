// The program's use of operator new, on all its threads. heap.cc replaces that operator. Calls from
// shared libraries do not count, because the simulator keeps a record of every stream there has
// been.
#pragma once

#include <cstdint>

namespace paddle_lite::test {

// The calls so far. Unlike time, this measures work alike on a busy machine and an idle one.
std::int64_t HeapAllocations();

// The bytes that have not been deleted.
std::int64_t HeapBytes();

}  // namespace paddle_lite::test
