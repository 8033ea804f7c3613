// The calls that make one tensor of several.
#include <vector>

#include "framework/ops/indexing.h"
#include "framework/ops/matmul.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"

namespace paddle_lite::python {
namespace {

Tensor Join(TensorsArg tensors, int dim, const OptionalStream& stream) {
  CallOperands call(stream);
  const std::vector<Tensor> parts = call.Take(tensors);
  return call.Result(
      [&] { return Concat(parts, dim, parts.empty() ? stream : call.stream(parts[0].place())); });
}

Tensor MultiplyMatrices(TensorArg a, TensorArg b, std::optional<Tensor> out,
                        std::optional<DTypeArg> dtype, std::optional<TensorArg> a_scale,
                        std::optional<TensorArg> b_scale, const OptionalStream& stream) {
  CallOperands call(stream);
  const Tensor left = call.Take(a);
  const Tensor right = call.Take(b);
  MatmulOptions options;
  if (out) options.out = call.Take(*out, CallOperands::Use::kWrite);
  if (dtype) options.dtype = ToDType(*dtype);
  if (a_scale) options.a_scale = call.Take(*a_scale);
  if (b_scale) options.b_scale = call.Take(*b_scale);
  options.stream = call.stream(left.place());
  return call.Result([&] { return Matmul(left, right, options); });
}

}  // namespace

void BindOperations(nb::module_& module) {
  module.def("concat", Join, "tensors"_a, "dim"_a = 0, nb::kw_only(), "stream"_a = nb::none(),
             "A contiguous tensor of all `tensors`, one after another along `dim`.");
  module.def(
      "matmul", MultiplyMatrices, "a"_a, "b"_a, nb::kw_only(), "out"_a = nb::none(),
      "dtype"_a = nb::none(), "a_scale"_a = nb::none(), "b_scale"_a = nb::none(),
      "stream"_a = nb::none(),
      "The product of [..., m, k] and [..., k, n], summed in float32. With dtype='float32',\n"
      "16-bit inputs give those sums. Float8 inputs need both scales.");
}

}  // namespace paddle_lite::python
