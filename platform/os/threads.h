#pragma once

#include <pthread.h>

namespace paddle_lite {

// Starts a joinable thread of the library's own, named "paddle_lite". It blocks every signal but
// the faults, since signals are the application's. Returns 0 or an errno, and throws nothing.
[[nodiscard]] int StartThread(pthread_t& thread, void* (*run)(void*), void* argument) noexcept;

}  // namespace paddle_lite
