#include "framework/training/global_norm/inputs.h"

#include "framework/ops/internal.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// A tensor, and how messages refer to it.
struct NormArgument {
  const Tensor& tensor;
  std::size_t position;
  bool replicated;

  std::string Position() const { return StrCat(position, replicated ? " of `replicated`" : ""); }
  std::string Name() const { return "The tensor at position " + Position(); }
};

[[noreturn]] void Refuse(NormArgument entry, Place place) {
  const Tensor& tensor = entry.tensor;
  const std::string name = entry.Name();
  if (!tensor.IsInitialized()) Fail(ErrorCode::kPreconditionNotMet, name, " has no memory.");
  RefusePinned(tensor, name);
  if (tensor.place() != place) {
    Fail(ErrorCode::kInvalidArgument, name, " is on ", tensor.place(),
         ", but the norm was asked for on ", place, ".");
  }
  try {
    RefuseStorageOnly("A norm", tensor.dtype());
  } catch (const Error& error) {
    FailBecause(error, name, " cannot be used. ", error.what());
  }
  Fail(ErrorCode::kInvalidArgument, name, " is ", tensor.dtype(),
       ", and a norm takes floating dtypes and complex ones.");
}

bool HasNorm(DType dtype) { return IsFloating(PartOf(dtype)) && !IsStorageOnly(dtype); }

// Planning costs more than the norm of a small tensor, and most gradients need none.
void AppendForDevice(const Tensor& tensor, const Operand& operand, NormInputs& inputs) {
  inputs.operands.push_back(operand);
  if (!IsContiguous(tensor.dims(), tensor.strides())) {
    return inputs.elements.push_back(ElementsOf(tensor, operand));
  }
  static constexpr kernels::Elements kDense = {.rank = 1, .strides = {1}};
  kernels::Elements& dense = inputs.elements.emplace_back(kDense);
  dense.data = operand.data;
  dense.dtype = tensor.dtype();
  dense.numel = dense.dims[0] = tensor.numel();
}

void AppendForCpu(const Tensor& tensor, const Operand& operand, std::int64_t numel,
                  NormInputs& inputs) {
  if (operand.storage->movable()) inputs.operands.push_back(operand);
  operand.WaitOnHost();
  kernels::cpu::FlatTensor& flat = inputs.flat_tensors.emplace_back();
  flat.data = reinterpret_cast<void*>(operand.access().range.begin);
  flat.numel = numel;
  flat.dtype = tensor.dtype();
  if (!operand.access().solid)
    flat.strided = &inputs.strided.emplace_back(ElementsOf(tensor, operand));
}

void Add(std::span<const Tensor> tensors, bool replicated, Place place, bool write,
         NormInputs& inputs) {
  constexpr std::size_t kAhead = 8;  // Storages lie anywhere on the heap.
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    if (i + kAhead < tensors.size())
      __builtin_prefetch(TensorAccess::StorageOf(tensors[i + kAhead]));
    if (!tensor.IsInitialized() || tensor.place() != place || !HasNorm(tensor.dtype())) {
      Refuse({tensor, i, replicated}, place);
    }
    const std::int64_t numel = tensor.numel();
    if (numel == 0) continue;
    const Operand operand = [&] {
      try {
        return write ? Operand::Update(tensor, "It") : Operand::Read(tensor);
      } catch (const Error& error) {
        FailBecause(error, NormArgument{tensor, i, replicated}.Name(),
                    write ? " cannot be clipped. " : " cannot be read. ", error.what());
      }
    }();
    if (is_gpu_place(place)) {
      AppendForDevice(tensor, operand, inputs);
    } else {
      AppendForCpu(tensor, operand, numel, inputs);
    }
  }
}

// An element that two tensors share would be scaled twice, perhaps by two threads at once.
void RefuseSharedElements(std::span<const Tensor> distinct, std::span<const Tensor> replicated) {
  const auto at = [&](std::size_t i) {
    if (i < distinct.size()) return NormArgument{distinct[i], i, false};
    return NormArgument{replicated[i - distinct.size()], i - distinct.size(), true};
  };
  std::vector<const Tensor*> all(distinct.size() + replicated.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = &at(i).tensor;
  const auto pair = FindOverlap(all);
  if (!pair) return;
  Fail(ErrorCode::kInvalidArgument, "The tensors at positions ", at(pair->first).Position(),
       " and ", at(pair->second).Position(),
       " share memory, which clipping would scale twice. Pass tied gradients once.");
}

}  // namespace

NormInputs::NormInputs(std::span<const Tensor> distinct, std::span<const Tensor> replicated,
                       Place place, bool write) {
  const std::size_t count = distinct.size() + replicated.size();
  if (is_gpu_place(place)) {
    operands.reserve(count + 2);  // With room for the results.
    elements.reserve(count);
  } else {
    flat_tensors.reserve(count);
  }
  Add(distinct, false, place, write, *this);
  distinct_count = elements.size() + flat_tensors.size();
  Add(replicated, true, place, write, *this);
  if (write) RefuseSharedElements(distinct, replicated);
}

}  // namespace paddle_lite
