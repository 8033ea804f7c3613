// The library's version. The CMake package and the wheel take theirs from here.
#pragma once

#define PADDLE_LITE_VERSION_MAJOR 0
#define PADDLE_LITE_VERSION_MINOR 1
#define PADDLE_LITE_VERSION_PATCH 0

// One number to compare in an #if: version 1.2.3 is 10203.
#define PADDLE_LITE_VERSION \
  (PADDLE_LITE_VERSION_MAJOR * 10000 + PADDLE_LITE_VERSION_MINOR * 100 + PADDLE_LITE_VERSION_PATCH)
