#pragma once

#include <optional>
#include <span>

#include "framework/tensor/storage/storage.h"
#include "framework/tensor/tensor.h"

namespace paddle_lite {

// Marks tensors that a call has checked or taken pointers to, for as long as it may still run the
// application's code: an out-of-memory or a progress callback. That code must not move their
// storage. The tensors must outlive it, and marks end in the reverse of their order.
class TensorsInUse {
 public:
  explicit TensorsInUse(std::span<const Tensor> tensors);
  explicit TensorsInUse(const Tensor& tensor) : TensorsInUse(std::span(&tensor, 1)) {}
  explicit TensorsInUse(const std::optional<Tensor>& tensor)
      : TensorsInUse(tensor ? std::span(&*tensor, 1) : std::span<const Tensor>()) {}
  TensorsInUse(const TensorsInUse&) = delete;
  TensorsInUse& operator=(const TensorsInUse&) = delete;
  ~TensorsInUse();

  // Whether this thread has marked a view of `storage`.
  static bool Has(const Storage& storage);

 private:
  std::span<const Tensor> tensors_;
  const TensorsInUse* outer_;
};

}  // namespace paddle_lite
