// Eigen views of tensors, and Eigen devices, for an application's own operators. The application
// supplies Eigen 3.4. docs/eigen.md has examples.
#pragma once

#if defined(EIGEN_CXX11_TENSOR_TENSOR_H) && \
    (!defined(EIGEN_USE_THREADS) || (defined(__CUDACC__) && !defined(EIGEN_USE_GPU)))
#error "Include <paddle_lite/eigen.h> before Eigen's Tensor module, which it has to configure."
#endif
#ifndef EIGEN_USE_THREADS
#define EIGEN_USE_THREADS
#endif
#if defined(__CUDACC__) && !defined(EIGEN_USE_GPU)
#define EIGEN_USE_GPU
#endif

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <unsupported/Eigen/CXX11/Tensor>
#include <vector>

#include "../framework/interop/eigen_support.h"
#include "../framework/tensor/tensor.h"
#include "../memory/allocation.h"
#include "../platform/device_context.h"

namespace paddle_lite {

// A row-major view of a contiguous tensor that is not pinned. T is the dtype's type, and is const
// for a read. Making a view is a call of Tensor::data<T>, with the stream if there is one, and the
// view is valid as long as that pointer.
template <typename T, int D>
class EigenTensor {
  using Element = std::remove_const_t<T>;

 public:
  using Scalar = std::conditional_t<
      std::is_same_v<Element, Float16>, Eigen::half,
      std::conditional_t<std::is_same_v<Element, BFloat16>, Eigen::bfloat16, Element>>;
  using Type = Eigen::TensorMap<
      std::conditional_t<std::is_const_v<T>, const Eigen::Tensor<Scalar, D, Eigen::RowMajor>,
                         Eigen::Tensor<Scalar, D, Eigen::RowMajor>>>;

  static_assert(sizeof(T) > 1 || std::is_integral_v<T>, "Eigen has no float8 types");

  // The tensor has rank D.
  static Type From(const Tensor& tensor, const std::optional<Stream>& stream = {}) {
    return From(tensor, tensor.dims(), stream);
  }

  // The same elements under other dims.
  static Type From(const Tensor& tensor, const Shape& dims,
                   const std::optional<Stream>& stream = {}) {
    eigen_detail::CheckView(tensor, dims, D, stream.has_value());
    typename Type::Dimensions sizes;
    if constexpr (D > 0) {
      for (int i = 0; i < D; ++i) sizes[i] = dims[i];
    }
    T* const data = stream ? tensor.data<T>(*stream) : tensor.data<T>();
    return Type(reinterpret_cast<typename Type::StoragePointerType>(data), sizes);
  }
};

template <typename T>
class EigenVector : public EigenTensor<T, 1> {
 public:
  // All the elements of a tensor of any rank.
  static typename EigenVector::Type Flatten(const Tensor& tensor,
                                            const std::optional<Stream>& stream = {}) {
    return EigenVector::From(tensor, Shape{tensor.numel()}, stream);
  }
};

template <typename T>
class EigenMatrix : public EigenTensor<T, 2> {
 public:
  // The first `row_dims` dimensions make the rows, and the rest the columns.
  static typename EigenMatrix::Type Reshape(const Tensor& tensor, int row_dims,
                                            const std::optional<Stream>& stream = {}) {
    return EigenMatrix::From(tensor, eigen_detail::MatrixDims(tensor, row_dims), stream);
  }
};

// An Eigen device with as many threads as the context has now. It starts them, so keep it for many
// operators. Thread-safe. A forked child has none of those threads, so there it uses the caller's.
class EigenCPUDevice {
 public:
  explicit EigenCPUDevice(const CPUDeviceContext& context)
      : pool_(std::make_unique<Eigen::ThreadPool>(context.num_threads())),
        parallel_(pool_.get(), pool_->NumThreads()),
        serial_(pool_.get(), 1) {}
  EigenCPUDevice(const EigenCPUDevice&) = delete;
  EigenCPUDevice& operator=(const EigenCPUDevice&) = delete;
  ~EigenCPUDevice() {
    // Destroying the pool would wait for the parent's threads.
    if (inherited()) std::ignore = pool_.release();
  }

  const Eigen::ThreadPoolDevice& get() const { return inherited() ? serial_ : parallel_; }

 private:
  bool inherited() const { return eigen_detail::ForkDepth() != fork_depth_; }

  int fork_depth_ = eigen_detail::ForkDepth();
  std::unique_ptr<Eigen::ThreadPool> pool_;
  Eigen::ThreadPoolDevice parallel_;
  Eigen::ThreadPoolDevice serial_;
};

#ifdef __CUDACC__

namespace eigen_detail {

// What Eigen asks of a stream, with temporaries from the device's pool.
class PooledStream final : public Eigen::StreamInterface {
 public:
  explicit PooledStream(const Stream& stream) : stream_(stream), handle_(stream.native_handle()) {}

  Place place() const { return stream_.place(); }

  const cudaStream_t& stream() const override { return handle_; }

  const cudaDeviceProp& deviceProperties() const override {
    return Eigen::GetGpuDeviceProperties(stream_.place().device());
  }

  void* allocate(std::size_t bytes) const override {
    return blocks_.emplace_back(memory::Alloc(stream_.place(), bytes, stream_)).ptr();
  }

  void deallocate(void* pointer) const override {
    std::erase_if(blocks_, [&](const memory::Allocation& block) { return block.ptr() == pointer; });
  }

  void* scratchpad() const override {
    if (scratchpad_ == nullptr) scratchpad_ = allocate(Eigen::kGpuScratchSize);
    return scratchpad_;
  }

  // Eigen's kernels expect it to be zero, and leave it so.
  unsigned* semaphore() const override {
    if (semaphore_ != nullptr) return semaphore_;
    void* const word = allocate(sizeof(unsigned));
    const cudaError_t status = cudaMemsetAsync(word, 0, sizeof(unsigned), handle_);
    if (status != cudaSuccess) {
      throw Error(ErrorCode::kExternal, "cudaMemsetAsync failed on " + ToString(stream_.place()) +
                                            ": " + cudaGetErrorString(status) + ".");
    }
    semaphore_ = static_cast<unsigned*>(word);
    return semaphore_;
  }

 private:
  Stream stream_;
  cudaStream_t handle_;
  mutable std::vector<memory::Allocation> blocks_;
  mutable void* scratchpad_ = nullptr;
  mutable unsigned* semaphore_ = nullptr;
};

}  // namespace eigen_detail

// An Eigen device on a CUDA stream, with temporaries from the device's pool. Eigen launches on the
// current device, so this selects the stream's for its lifetime: make it a local of the operator.
class EigenCUDADevice final {
 public:
  explicit EigenCUDADevice(const CUDADeviceContext& context) : EigenCUDADevice(context.stream()) {}
  explicit EigenCUDADevice(const Stream& stream)
      : selection_(eigen_detail::SelectDevice(stream)), stream_(stream), device_(&stream_) {}
  EigenCUDADevice(const EigenCUDADevice&) = delete;
  EigenCUDADevice& operator=(const EigenCUDADevice&) = delete;

  // Does not wait. Eigen checks a launch only with assert, so this throws kExternal if one failed,
  // unless the application has taken the error with cudaGetLastError, or another exception is on
  // its way.
  ~EigenCUDADevice() noexcept(false) {
    const cudaError_t status = cudaPeekAtLastError();
    if (status == cudaSuccess || status == earlier_status_) return;
    cudaGetLastError();
    if (std::uncaught_exceptions() > earlier_exceptions_) return;
    throw Error(ErrorCode::kExternal,
                "A launch or another CUDA call of an Eigen operator failed on " +
                    ToString(stream_.place()) + ", so its output may not be written: " +
                    cudaGetErrorString(status) + " (" + cudaGetErrorName(status) + ").");
  }

  const Eigen::GpuDevice& get() const { return device_; }

 private:
  std::shared_ptr<void> selection_;
  eigen_detail::PooledStream stream_;
  Eigen::GpuDevice device_;
  cudaError_t earlier_status_ = cudaPeekAtLastError();
  int earlier_exceptions_ = std::uncaught_exceptions();
};

#endif

}  // namespace paddle_lite
