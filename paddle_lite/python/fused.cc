#include "framework/distributed/fused_matmul.h"
#include "framework/distributed/internal.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/groups.h"

namespace paddle_lite::python {
namespace {

// The bindings convert all but the group themselves, so that the other ranks hear of a bad one.
using IntArg = Typed<const_name("int")>;
using BoolArg = Typed<const_name("bool")>;
using StreamArg = Typed<const_name("Stream")>;
using OpArg = Typed<const_name("typing.Literal['sum', 'average']")>;
constexpr CallOperands::Use kWrite = CallOperands::Use::kWrite;

FusedMatmulOptions ToOptions(CallOperands& call, IntArg dim, TensorArg a_scale, nb::handle b_scales,
                             BoolArg pipelined) {
  FusedMatmulOptions options = {.dim = ToInt(dim.object, "dim")};
  if (!a_scale.object.is_none()) options.a_scale = call.Take(a_scale);
  if (!b_scales.is_none()) options.b_scales = call.Take(TensorsArg{b_scales});
  if (!pipelined.object.is_none())
    options.pipelined = static_cast<bool>(nb::bool_(pipelined.object));
  return options;
}

void GatherAndMultiply(TensorsArg outputs, TensorArg a, TensorsArg bs, const ProcessGroup& group,
                       IntArg dim, TensorArg a_scale, TensorsArg b_scales, TensorArg gathered,
                       BoolArg pipelined, StreamArg stream) {
  CallOperands call;
  std::vector<Tensor> products;
  std::vector<Tensor> rights;
  Tensor left;
  FusedMatmulOptions options;
  ConvertOrRefuse({&group, 1}, [&] {
    call = CallOperands(ToStream(stream.object));
    products = call.Take(outputs, kWrite);
    left = call.Take(a);
    rights = call.Take(bs);
    options = ToOptions(call, dim, a_scale, b_scales.object, pipelined);
    if (!gathered.object.is_none()) options.gathered = call.Take(gathered, kWrite);
  });
  options.stream = call.stream(left.place());
  WaitForRanks([&] { call.Run([&] { AllGatherMatmul(products, left, rights, group, options); }); });
}

void MultiplyAndScatter(TensorArg output, TensorArg a, TensorArg b, const ProcessGroup& group,
                        OpArg op, IntArg dim, TensorArg a_scale, TensorArg b_scale,
                        BoolArg pipelined, StreamArg stream) {
  CallOperands call;
  Tensor share;
  Tensor left;
  Tensor right;
  ReduceOp reduce = ReduceOp::kSum;
  FusedMatmulOptions options;
  ConvertOrRefuse({&group, 1}, [&] {
    call = CallOperands(ToStream(stream.object));
    share = call.Take(output, kWrite);
    left = call.Take(a);
    right = call.Take(b);
    reduce = Choose(op.object, "a reduction", distributed::kReduceOpNames);
    options = ToOptions(call, dim, a_scale, b_scale.object, pipelined);
  });
  options.stream = call.stream(left.place());
  WaitForRanks(
      [&] { call.Run([&] { MatmulReduceScatter(share, left, right, group, reduce, options); }); });
}

}  // namespace

void BindFusedMatmuls(nb::module_& module) {
  module.def(
      "all_gather_matmul", GatherAndMultiply, "outputs"_a, "a"_a, "bs"_a, "group"_a, nb::kw_only(),
      "dim"_a = 0, "a_scale"_a = nb::none(), "b_scales"_a = nb::none(), "gathered"_a = nb::none(),
      "pipelined"_a = nb::none(), "stream"_a = nb::none(),
      "Joins the ranks' `a` along `dim`, and writes its product with each of `bs` to `outputs`.");
  module.def("matmul_reduce_scatter", MultiplyAndScatter, "output"_a, "a"_a, "b"_a, "group"_a,
             "op"_a = "sum", nb::kw_only(), "dim"_a = 0, "a_scale"_a = nb::none(),
             "b_scale"_a = nb::none(), "pipelined"_a = nb::none(), "stream"_a = nb::none(),
             "Splits each rank's product along `dim`, and gives rank r the parts r, reduced.");
}

}  // namespace paddle_lite::python
