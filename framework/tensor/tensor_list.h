#pragma once

#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <vector>

#include "tensor.h"

namespace paddle_lite {

// A parameter that takes a braced list or any range of tensors, a single-pass one too. Like a span,
// it may refer to the range, so do not keep one past the call.
class TensorList {
 public:
  TensorList() = default;
  TensorList(std::initializer_list<Tensor> tensors) : owned_(tensors) {}

  // Not a TensorList, which has no begin.
  template <typename Range, typename Element = decltype(*std::begin(std::declval<Range&>())),
            typename = std::enable_if_t<std::is_convertible_v<Element, const Tensor&>>>
  TensorList(Range&& tensors) {  // NOLINT(google-explicit-constructor)
    if constexpr (std::is_convertible_v<Range&, std::span<const Tensor>>) {
      borrowed_ = tensors;
    } else {
      for (const Tensor& tensor : tensors) owned_.push_back(tensor);
    }
  }

 private:
  friend struct TensorAccess;

  std::span<const Tensor> borrowed_;
  std::vector<Tensor> owned_;
};

}  // namespace paddle_lite
