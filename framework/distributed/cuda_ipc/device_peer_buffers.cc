#include "framework/distributed/cuda_ipc/device_peer_buffers.h"

#include <vector>

#include "framework/distributed/cuda_ipc/mapped_buffer.h"

namespace paddle_lite::distributed {

void DevicePeerBuffers::CheckCanMulticast() const {
  const auto fail = [&](const auto&... why) {
    Fail(ErrorCode::kUnavailable, "Multicast is not available: ", why...);
  };
  if (!cuda::HasMulticast(device_)) {
    fail("cuda:", device_, " does not support it. It needs sm_90 or later, and an NVSwitch.");
  }
  if (own_ == nullptr) {
    fail(
        "this buffer is shared by legacy IPC. That happens without the virtual memory API, under "
        "--gpu_memory_backend=malloc, and to a buffer made while a device waits for a signal.");
  }
  if (!kernels::gpu::LoadMulticastKernel(device_)) {
    fail("the library was built with no code for sm_90. Add 90 to CMAKE_CUDA_ARCHITECTURES.");
  }
}

void DevicePeerBuffers::ConnectMulticast() {
  std::shared_ptr<cuda::SharedMapping> object;
  Descriptor file;
  local->FailTogether([&] { CheckCanMulticast(); });
  local->FailTogether([&] {
    if (local->rank() != 0) return;
    object =
        FreedWhenSafe(cuda::SharedMapping::MakeMulticast(device_, own_->size(), local->size()));
    file = object->Export();
  });
  const std::vector<SocketMessage> all = local->Exchange("", file.get());
  // Binding and mapping wait for ever for a device that was not added, so this step is one apart.
  local->FailTogether([&] {
    if (local->rank() != 0) {
      object = FreedWhenSafe(cuda::SharedMapping::Import(device_, own_->size(), all[0].file));
    }
    try {
      object->AddDevice();
    } catch (const Error& error) {
      Fail(ErrorCode::kUnavailable, error.what(),
           " Multicast needs a device of its own for each rank, all on one switch.");
    }
  });
  local->FailTogether([&] {
    object->Bind(own_);
    object->Map();
  });
  multicast_object_ = object;
  multicast = object->data() + (data[local->rank()] - own_->data());
}

}  // namespace paddle_lite::distributed
