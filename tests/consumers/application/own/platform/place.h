// The application's own header, with the names that a framework tends to share with the library.
#pragma once

#define LOG(text) static_cast<void>(text)
#define CHECK(condition) ((condition) ? 0 : 1)

namespace platform {

struct Place {
  int host_field = 0;
};

}  // namespace platform

namespace memory {}
