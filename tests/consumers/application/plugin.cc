#include <paddle_lite/paddle_lite.h>

#include <vector>

namespace pl = paddle_lite;

// Leaves a cache on the calling thread and starts the library's own threads.
extern "C" bool UseLibrary() {
  const pl::memory::Allocation small = pl::memory::Alloc(pl::CPUPlace(), 256);
  const std::vector<float> values(4 << 20, 1.5F);
  const pl::Place place =
      pl::CUDADeviceCount() > 0 ? pl::Place(pl::CUDAPlace(0)) : pl::Place(pl::CUDAPinnedPlace());
  return pl::ToVector<float>(pl::FromVector(values, pl::CPUPlace()).To(place)) == values;
}
