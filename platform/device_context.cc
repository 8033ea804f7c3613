#include "platform/device_context.h"

#include <array>
#include <string_view>
#include <utility>

#include "platform/base/fail.h"
#include "platform/base/lazy.h"
#include "platform/cuda/cublas.h"
#include "platform/cuda/runtime.h"
#include "platform/os/fork.h"
#include "platform/os/parallel.h"
#include "platform/streams/postponed_free.h"
#include "platform/streams/stream_access.h"

namespace paddle_lite {
namespace {

std::string_view ContextName(PlaceKind kind) {
  if (kind == PlaceKind::kCUDA) return "CUDADeviceContext";
  return kind == PlaceKind::kCPU ? "CPUDeviceContext" : "CUDAPinnedDeviceContext";
}

void CheckKind(Place place, PlaceKind kind) {
  if (place.kind() == kind) return;
  Fail(ErrorCode::kInvalidArgument, "A ", ContextName(kind), " cannot be on ", place, ". Make a ",
       ContextName(place.kind()), " for that place.");
}

Stream NewStream(Place place, PlaceKind kind) {
  CheckKind(place, kind);
  return Stream(place);
}

}  // namespace

// Destroying a handle waits for the device. See Note [Frees and ranks].
class CUDADeviceContext::BlasHandle final : public PostponedCudaFree {
 public:
  explicit BlasHandle(cuda::StreamRef stream)
      : device_(stream.device), handle_(cuda::CreateBlasHandle(stream)) {}
  ~BlasHandle() override { cuda::DestroyBlasHandle(device_, handle_); }
  BlasHandle(const BlasHandle&) = delete;
  BlasHandle& operator=(const BlasHandle&) = delete;

  cublasContext* get() const { return handle_; }

 private:
  int device_;
  cublasContext* handle_;
};

DeviceContext::~DeviceContext() = default;

CPUDeviceContext::CPUDeviceContext(Place place)
    : DeviceContext(NewStream(place, PlaceKind::kCPU)) {}

int CPUDeviceContext::num_threads() const { return ThreadCount(); }

CUDAPinnedDeviceContext::CUDAPinnedDeviceContext(Place place)
    : DeviceContext(NewStream(place, PlaceKind::kCUDAPinned)) {}

CUDADeviceContext::CUDADeviceContext(Place place)
    : CUDADeviceContext(NewStream(place, PlaceKind::kCUDA)) {}

CUDADeviceContext::CUDADeviceContext(const Stream& stream) : DeviceContext(stream) {
  CheckKind(place(), PlaceKind::kCUDA);
  const cuda::DeviceInfo info = cuda::GetDeviceInfo(place().device());
  name_ = info.name;
  compute_capability_ = info.compute_capability;
  multiprocessor_count_ = info.multiprocessors;
}

CUDADeviceContext::~CUDADeviceContext() {
  if (blas_ != nullptr) PostponedCudaFree::Add(std::move(blas_));
}

cublasContext* CUDADeviceContext::cublas_handle() const {
  cuda::RequireDevice(place().device());  // A forked child may have inherited the mutex held.
  const std::lock_guard lock(blas_mutex_);
  if (blas_ == nullptr) blas_ = std::make_unique<BlasHandle>(TimelineOf(stream())->stream());
  return blas_->get();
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
