#pragma once

#if __cplusplus < 202002L
#error "paddle_lite needs C++20, in .cu files too. Compile with -std=c++20."
// A compiler goes on after #error, and would bury it under hundreds more. A missing file stops it.
#include <stopping_after_the_error_above>
#endif

// Marks what applications may call. Every other symbol is hidden.
#define PADDLE_LITE_API __attribute__((visibility("default")))
