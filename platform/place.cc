#include "platform/place.h"

#include <ostream>

#include "platform/base/fail.h"
#include "platform/cuda/runtime.h"

namespace paddle_lite {

Place ParsePlace(std::string_view text) {
  const std::string name = ToLower(Trim(text));
  if (name == "cpu") return CPUPlace();
  if (name == "pinned" || name == "cuda_pinned" || name == "gpu_pinned") return CUDAPinnedPlace();
  if (name.starts_with("cuda:") || name.starts_with("gpu:")) {
    const auto device = ParseNumber<int>(name.substr(name.find(':') + 1));
    if (device && *device >= 0) return CUDAPlace(*device);
  }
  Fail(ErrorCode::kInvalidArgument, Quote(text),
       " is not a place. Use cpu, pinned, or cuda:N with a device index, such as cuda:0.");
}

std::string ToString(Place place) {
  if (is_gpu_place(place)) return StrCat("cuda:", place.device());
  return is_cpu_place(place) ? "cpu" : "pinned";
}

std::ostream& operator<<(std::ostream& out, Place place) { return out << ToString(place); }

int CUDADeviceCount() { return cuda::DeviceCount(); }

}  // namespace paddle_lite
