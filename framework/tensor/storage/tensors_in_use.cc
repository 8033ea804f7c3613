#include "framework/tensor/storage/tensors_in_use.h"

#include <utility>

#include "framework/tensor/storage/tensor_access.h"

namespace paddle_lite {
namespace {

constinit thread_local const TensorsInUse* innermost = nullptr;

}  // namespace

TensorsInUse::TensorsInUse(std::span<const Tensor> tensors)
    : tensors_(tensors), outer_(std::exchange(innermost, this)) {}

TensorsInUse::~TensorsInUse() { innermost = outer_; }

bool TensorsInUse::Has(const Storage& storage) {
  for (const TensorsInUse* mark = innermost; mark != nullptr; mark = mark->outer_) {
    for (const Tensor& tensor : mark->tensors_) {
      if (TensorAccess::StorageOf(tensor) == &storage) return true;
    }
  }
  return false;
}

}  // namespace paddle_lite
