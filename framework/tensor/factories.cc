#include "framework/tensor/factories.h"

#include <utility>

#include "framework/tensor/layout/strides.h"
#include "framework/tensor/storage/deleter.h"
#include "framework/tensor/storage/tensor_access.h"
#include "framework/tensor/tracking/captured_tensors.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

Tensor MakeEmpty(const Shape& dims, DType dtype, Place place, const Stream* stream) {
  const std::size_t bytes = CheckedBytes(dims, dtype);
  if (!is_gpu_place(place)) {
    return TensorAccess::MakeContiguous(std::make_shared<Storage>(memory::Alloc(place, bytes)),
                                        dims, dtype);
  }
  auto storage = std::make_shared<Storage>(memory::AllocUndeclared(place, bytes, stream));
  if (CapturedTensors* captured = CapturedTensors::OfThisThread()) captured->NoteMade(storage);
  return TensorAccess::MakeContiguous(std::move(storage), dims, dtype);
}

void CheckWrappable(const void* data, DType dtype, Place place) {
  if (data == nullptr) Fail(ErrorCode::kInvalidArgument, "Cannot wrap a null pointer.");
  memory::RefuseAsleep(place, data);
  if (!is_gpu_place(place)) return;
  if (Address(data) % SizeOf(dtype) != 0) {
    Fail(ErrorCode::kInvalidArgument, "Cannot wrap device memory as ", dtype,
         ": it is not aligned to ", SizeOf(dtype), " bytes. Wrap it as uint8.");
  }
  const Place actual = cuda::PlaceOf(place.device(), data);
  if (actual != place) {
    Fail(ErrorCode::kInvalidArgument, "Cannot wrap memory as ", place, ": CUDA says that it is on ",
         actual, ".");
  }
}

}  // namespace

Tensor Empty(const Shape& dims, DType dtype, Place place) {
  return MakeEmpty(dims, dtype, place, nullptr);
}

Tensor Empty(const Shape& dims, DType dtype, Place place, const Stream& stream) {
  return MakeEmpty(dims, dtype, place, &stream);
}

Tensor PinEmpty(const Shape& dims, DType dtype) { return Empty(dims, dtype, CUDAPinnedPlace()); }

Tensor PinEmptyLike(const Tensor& other) { return PinEmpty(other.dims(), other.dtype()); }

Tensor Wrap(void* data, const Shape& dims, DType dtype, Place place, WrapOptions options) {
  if (is_gpu_place(place)) cuda::RequireDevice(place.device());
  if (CheckedBytes(dims, dtype) > 0) CheckWrappable(data, dtype, place);
  if (options.strides) CheckStrides(dims, *options.strides, dtype);
  const Shape strides = options.strides ? *options.strides : ContiguousStrides(dims);
  const Extent extent = ExtentOf(dims, strides);
  const auto width = static_cast<std::int64_t>(SizeOf(dtype));
  std::function<void()> release;
  if (options.deleter) {
    RunPostponedReleases();  // So they cannot pile up.
    release = MakeRelease(std::move(options.deleter), data);
  }
  auto storage =
      std::make_shared<Storage>(place, static_cast<std::byte*>(data) + extent.begin * width,
                                (extent.end - extent.begin) * width, std::move(release));
  if (options.read_only) storage->set_read_only(ReadOnly::kByOwner);
  return TensorAccess::Make(std::move(storage), -extent.begin * width, dims, strides, dtype);
}

}  // namespace paddle_lite
