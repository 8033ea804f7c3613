#pragma once

#include <optional>
#include <span>

#include "framework/tensor/storage/storage.h"
#include "framework/tensor/tensor.h"

namespace paddle_lite {

// Marks tensors that a call has checked or taken pointers to, for as long as it may still run the
// host's code: an out-of-memory or a progress callback. That code must not move their storage.
// The tensors must outlive it, and marks end in the reverse of their order.
class InUse {
 public:
  explicit InUse(std::span<const Tensor> tensors);
  explicit InUse(const Tensor& tensor) : InUse(std::span(&tensor, 1)) {}
  explicit InUse(const std::optional<Tensor>& tensor)
      : InUse(tensor ? std::span(&*tensor, 1) : std::span<const Tensor>()) {}
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;
  ~InUse();

  // Whether this thread has marked a view of `storage`.
  static bool Has(const Storage& storage);

 private:
  std::span<const Tensor> tensors_;
  const InUse* outer_;
};

}  // namespace paddle_lite
