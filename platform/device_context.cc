#include "platform/device_context.h"

#include <array>

#include "platform/base/lazy.h"
#include "platform/cuda/runtime.h"
#include "platform/os/fork.h"
#include "platform/os/parallel.h"
#include "platform/streams/stream_access.h"

namespace paddle_lite {

DeviceContext::~DeviceContext() = default;

int CPUDeviceContext::num_threads() const { return ThreadCount(); }

CUDADeviceContext::CUDADeviceContext(CUDAPlace place) : DeviceContext(place) {
  const cuda::DeviceInfo info = cuda::GetDeviceInfo(place.device());
  name_ = info.name;
  compute_capability_ = info.compute_capability;
  multiprocessor_count_ = info.multiprocessors;
}

DeviceContextPool& DeviceContextPool::Instance() {
  static constinit DeviceContextPool pool;
  return pool;
}

DeviceContext& DeviceContextPool::Get(Place place) {
  if (is_gpu_place(place)) return Get(CUDAPlace(place.device()));
  if (is_cpu_place(place)) return Get(CPUPlace());
  return Get(CUDAPinnedPlace());
}

CPUDeviceContext& DeviceContextPool::Get(CPUPlace) {
  static constinit Lazy<CPUDeviceContext> context;
  return context.Get([] { return new CPUDeviceContext; });
}

CUDAPinnedDeviceContext& DeviceContextPool::Get(CUDAPinnedPlace) {
  static constinit Lazy<CUDAPinnedDeviceContext> context;
  return context.Get([] { return new CUDAPinnedDeviceContext; });
}

CUDADeviceContext& DeviceContextPool::Get(CUDAPlace place) {
  static constinit std::array<Lazy<CUDADeviceContext>, cuda::kMaxDevices> contexts;
  cuda::RequireDevice(place.device());
  return contexts[place.device()].Get([&] { return new CUDADeviceContext(place); });
}

const Stream& DefaultStream(Place place) {
  return DeviceContextPool::Instance().Get(place).stream();
}

}  // namespace paddle_lite
