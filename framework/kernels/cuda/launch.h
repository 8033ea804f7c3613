#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "platform/cuda/call.h"
#include "platform/device_context.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::gpu {

inline constexpr int kThreads = 256;  // In every block.
inline constexpr int kWarpSize = 32;
inline constexpr int kWarps = kThreads / kWarpSize;

// The blocks to launch for work that could occupy `wanted`. A multiprocessor holds 4 to 8 at a
// time, by architecture and register use, so 24 for each make several waves, mostly whole ones.
inline unsigned GridSize(std::int64_t wanted, const Stream& stream) {
  const auto& context = DeviceContextPool::Instance().Get(CUDAPlace(stream.place().device()));
  return static_cast<unsigned>(std::min(wanted, std::int64_t{24} * context.multiprocessor_count()));
}

// Unlike <<<>>>, cudaLaunchKernel returns its own status, so the thread's last error, which may be
// the application's, is not consulted.
template <typename... Parameters>
void Launch(void (*kernel)(Parameters...), unsigned blocks, const Stream& stream,
            const std::type_identity_t<Parameters>&... parameters) {
  static_assert((sizeof(Parameters) + ...) <= 4096);  // NOLINT(bugprone-sizeof-expression)
  void* arguments[] = {const_cast<Parameters*>(&parameters)...};
  const int device = stream.place().device();
  const cuda::DeviceScope scope(device);
  const Queueing queueing(*TimelineOf(stream));
  cuda::Check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, kThreads, arguments,
                               0, stream.native_handle()),
              "cudaLaunchKernel", device);
}

}  // namespace paddle_lite::kernels::gpu
