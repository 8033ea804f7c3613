#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>

#include "export.h"
#include "place.h"
#include "stream.h"

struct cublasContext;  // cublasHandle_t is a pointer to this.

namespace paddle_lite {

// A place with a stream. DeviceContextPool holds one for each place, and an application may make
// more, such as one for each predictor. All share the place's pool. Thread-safe.
class PADDLE_LITE_API DeviceContext {
 public:
  DeviceContext(const DeviceContext&) = delete;
  DeviceContext& operator=(const DeviceContext&) = delete;
  virtual ~DeviceContext();

  Place place() const { return stream_.place(); }
  // A call that names no stream runs on that of DeviceContextPool's context, so pass any other.
  const Stream& stream() const { return stream_; }
  // Blocks until that stream has done the work queued so far.
  void Wait() const { stream_.Wait(); }

 protected:
  explicit DeviceContext(const Stream& stream) : stream_(stream) {}

 private:
  Stream stream_;
};

class PADDLE_LITE_API CPUDeviceContext final : public DeviceContext {
 public:
  // Throws kInvalidArgument for a place of another kind, as the other contexts do.
  explicit CPUDeviceContext(Place place = CPUPlace());

  // The most threads that large copies and kernels use; see --paddle_num_threads.
  int num_threads() const;
};

class PADDLE_LITE_API CUDAPinnedDeviceContext final : public DeviceContext {
 public:
  explicit CUDAPinnedDeviceContext(Place place = CUDAPinnedPlace());
};

class PADDLE_LITE_API CUDADeviceContext final : public DeviceContext {
 public:
  // On a new stream. Throws kUnavailable for a device that is not there.
  explicit CUDADeviceContext(Place place);
  explicit CUDADeviceContext(const Stream& stream);
  // If it has made a cuBLAS handle, this may wait for the device.
  ~CUDADeviceContext() override;

  const std::string& name() const { return name_; }
  // 90 for compute capability 9.0.
  int compute_capability() const { return compute_capability_; }
  int multiprocessor_count() const { return multiprocessor_count_; }

  // A cublasHandle_t on the context's stream, made at the first call and destroyed with the
  // context. The library itself never uses it, so its modes are the application's to set. Throws
  // kUnavailable if cuBLAS is not installed.
  cublasContext* cublas_handle() const;

 private:
  class BlasHandle;

  std::string name_;
  int compute_capability_ = 0;
  int multiprocessor_count_ = 0;
  mutable std::mutex blas_mutex_;
  mutable std::unique_ptr<BlasHandle> blas_;
};

// The process's contexts, each made at first use and kept for good. Thread-safe.
class PADDLE_LITE_API DeviceContextPool {
 public:
  static DeviceContextPool& Instance();
  DeviceContextPool(const DeviceContextPool&) = delete;
  DeviceContextPool& operator=(const DeviceContextPool&) = delete;

  // Throws kUnavailable for a device that is not there.
  DeviceContext& Get(Place place);
  CPUDeviceContext& Get(CPUPlace place);
  CUDAPinnedDeviceContext& Get(CUDAPinnedPlace place);
  CUDADeviceContext& Get(CUDAPlace place);

 private:
  constexpr DeviceContextPool() = default;
};

}  // namespace paddle_lite
