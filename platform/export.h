#pragma once

// Marks what applications may call. Every other symbol is hidden.
#define PADDLE_LITE_API __attribute__((visibility("default")))
