#pragma once

#include <cstddef>
#include <list>
#include <span>
#include <vector>

#include "framework/kernels/internal.h"
#include "framework/tensor/internal.h"

namespace paddle_lite {

// A norm's tensors, checked, as the kernels see them. Those without elements are left out.
struct NormInputs {
  // The tensors must outlive it. With `write`, no two may share an element.
  NormInputs(std::span<const Tensor> distinct, std::span<const Tensor> replicated, Place place,
             bool write);

  // On the CPU, only those that an Offloader could otherwise move.
  std::vector<Operand> operands;

  // For a device.
  std::vector<kernels::Elements> elements;

  // For the CPU, where earlier use of the tensors has been waited for.
  std::vector<kernels::cpu::FlatTensor> flat_tensors;
  std::list<kernels::Elements> strided;  // The flat tensors point into it.

  // The rest of either list are the replicated ones.
  std::size_t distinct_count = 0;
};

}  // namespace paddle_lite
