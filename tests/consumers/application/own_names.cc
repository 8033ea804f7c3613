// An application with its own LOG, CHECK and platform/place.h, included before ours or after.
#ifdef OWN_HEADER_FIRST
#include "platform/place.h"
#endif

#include <paddle_lite/paddle_lite.h>

#include "platform/place.h"

#if __has_include(<platform/dtype.h>) || __has_include(<paddle_lite/platform/fail.h>)
#error "An application sees only the public headers, and only under paddle_lite/."
#endif

int main() {
  LOG("the application's");
  const platform::Place own;
  return CHECK(own.host_field == 0 && paddle_lite::ParsePlace("cpu") == paddle_lite::CPUPlace());
}
