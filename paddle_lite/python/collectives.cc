// The methods of ProcessGroup that move tensors.
#include <nanobind/stl/vector.h>

#include "framework/distributed/internal.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/groups.h"

namespace paddle_lite::python {
namespace {

using distributed::Operation;
using enum Operation;

// Null where the call has none. A call in place has only the output.
struct GivenArguments {
  PyObject* output = nullptr;
  PyObject* input = nullptr;
  PyObject* op = nullptr;
  PyObject* root = nullptr;
  PyObject* dim = nullptr;
  PyObject* input_parts = Py_None;
  PyObject* output_parts = Py_None;
  PyObject* algorithm = nullptr;
  PyObject* stream = Py_None;
};

GivenArguments Read(Operation operation, const nb::args& args, const nb::kwargs& keywords) {
  GivenArguments x;
  if (operation == kAllReduce) {
    ReadArguments(args, keywords, "O|O$OO:all_reduce", {"tensor", "op", "algorithm", "stream"},
                  x.output, x.op, x.algorithm, x.stream);
  } else if (operation == kReduce) {
    ReadArguments(args, keywords, "OO|O$OO:reduce", {"tensor", "root", "op", "algorithm", "stream"},
                  x.output, x.root, x.op, x.algorithm, x.stream);
  } else if (operation == kBroadcast) {
    ReadArguments(args, keywords, "OO|$O:broadcast", {"tensor", "root", "stream"}, x.output, x.root,
                  x.stream);
  } else if (operation == kReduceScatter) {
    ReadArguments(args, keywords, "OO|O$OOO:reduce_scatter",
                  {"output", "input", "op", "dim", "input_parts", "stream"}, x.output, x.input,
                  x.op, x.dim, x.input_parts, x.stream);
  } else if (operation == kAllGather) {
    ReadArguments(args, keywords, "OO|$OOOO:all_gather",
                  {"output", "input", "dim", "output_parts", "algorithm", "stream"}, x.output,
                  x.input, x.dim, x.output_parts, x.algorithm, x.stream);
  } else if (operation == kGather) {
    ReadArguments(args, keywords, "OOO|$OOO:gather",
                  {"output", "input", "root", "dim", "output_parts", "stream"}, x.output, x.input,
                  x.root, x.dim, x.output_parts, x.stream);
  } else if (operation == kScatter) {
    ReadArguments(args, keywords, "OOO|$OOO:scatter",
                  {"output", "input", "root", "dim", "input_parts", "stream"}, x.output, x.input,
                  x.root, x.dim, x.input_parts, x.stream);
  } else {
    ReadArguments(args, keywords, "OO|$OOOO:all_to_all",
                  {"output", "input", "dim", "input_parts", "output_parts", "stream"}, x.output,
                  x.input, x.dim, x.input_parts, x.output_parts, x.stream);
  }
  return x;
}

std::vector<std::int64_t> ToParts(nb::handle given, const char* name) {
  std::vector<std::int64_t> lengths;
  if (given.is_none() || nb::try_cast(given, lengths)) return lengths;
  Raise(PyExc_TypeError, name, " must be a sequence of ints, not ", nb::repr(given).c_str(), ".");
}

struct CollectiveArguments {
  Tensor output;
  Tensor input;
  ReduceOp op = ReduceOp::kSum;
  int root = 0;
  CollectiveOptions options;
};

CollectiveArguments Convert(const ProcessGroup& group, Operation operation,
                            const GivenArguments& given, CallOperands& call) {
  CollectiveArguments x;
  if (given.op != nullptr) x.op = Choose(given.op, "a reduction", distributed::kReduceOpNames);
  if (given.root != nullptr) x.root = ToInt(given.root, "root");
  if (given.dim != nullptr) x.options.dim = ToInt(given.dim, "dim");
  if (given.algorithm != nullptr) {
    x.options.algorithm = Choose(given.algorithm, "an algorithm", distributed::kAlgorithmNames);
  }
  x.options.input_parts = ToParts(given.input_parts, "input_parts");
  x.options.output_parts = ToParts(given.output_parts, "output_parts");
  const bool is_root = group.rank() == x.root;
  const bool has_output = is_root || operation != kGather;
  const bool writes = is_root ? operation != kBroadcast : operation != kReduce;
  if (has_output) {
    x.output = call.Take(TensorArg{given.output},
                         writes ? CallOperands::Use::kWrite : CallOperands::Use::kRead);
  }
  if (given.input != nullptr && (is_root || operation != kScatter)) {
    x.input = call.Take(TensorArg{given.input});
  }
  x.options.stream = call.stream((has_output ? x.output : x.input).place());
  return x;
}

void Run(const ProcessGroup& group, Operation operation, const CollectiveArguments& x) {
  if (operation == kAllReduce) return group.AllReduce(x.output, x.op, x.options);
  if (operation == kReduce) return group.Reduce(x.output, x.root, x.op, x.options);
  if (operation == kBroadcast) return group.Broadcast(x.output, x.root, x.options);
  if (operation == kReduceScatter) return group.ReduceScatter(x.output, x.input, x.op, x.options);
  if (operation == kAllGather) return group.AllGather(x.output, x.input, x.options);
  if (operation == kGather) return group.Gather(x.output, x.input, x.root, x.options);
  if (operation == kScatter) return group.Scatter(x.output, x.input, x.root, x.options);
  group.AllToAll(x.output, x.input, x.options);
}

template <Operation kOperation>
void Collective(const ProcessGroup& self, const nb::args& args, const nb::kwargs& keywords) {
  CallOperands call;
  CollectiveArguments taken;
  ConvertOrRefuse({&self, 1}, [&] {
    const GivenArguments given = Read(kOperation, args, keywords);
    call = CallOperands(ToStream(given.stream));
    taken = Convert(self, kOperation, given, call);
  });
  WaitForRanks([&] { call.Run([&] { Run(self, kOperation, taken); }); });
}

// Returns the other rank.
int Message(const ProcessGroup& self, Operation operation, TensorArg tensor, int other, int tag,
            nb::handle timeout, nb::handle stream) {
  const bool sends = operation == kSend;
  CallOperands call;
  Tensor taken;
  MessageOptions options = {.tag = tag};
  const auto convert = [&] {
    if (!timeout.is_none()) options.timeout = ToTimeout(ToFloat(timeout, "timeout"));
    call = CallOperands(ToStream(stream));
    taken = call.Take(tensor, sends ? CallOperands::Use::kRead : CallOperands::Use::kWrite);
  };
  ConvertOrRefuse({&self, 1}, convert, [&](const ProcessGroup& group, const std::exception& why) {
    distributed::RefuseMessage(group, operation, other, tag, why);
  });
  options.stream = call.stream(taken.place());
  const auto run = [&] {
    if (sends) {
      self.Send(taken, other, options);
    } else {
      other = self.Recv(taken, other, options);
    }
  };
  WaitForRanks([&] { call.Run(run); });
  return other;
}

}  // namespace

void BindCollectives(nb::class_<ProcessGroup>& group) {
  // The bindings accept anything, so that the other ranks hear of it. Their signatures do not.
  const auto bind = [&](const char* name, auto method, const std::string& parameters,
                        const char* doc) {
    const std::string signature =
        StrCat("def ", name, "(self, ", parameters, ", stream: Stream | None = None) -> None");
    group.def(name, method, nb::sig(signature.c_str()), doc);
  };
  const std::string like = ": paddle_lite.typing.TensorLike";
  const std::string both = StrCat("output", like, ", input", like);
  const std::string op = ", op: paddle_lite.typing.ReduceOp = 'sum'";
  const std::string algorithm = ", algorithm: paddle_lite.typing.Algorithm = 'auto'";
  const std::string dim = ", *, dim: int = 0";
  const std::string input_parts = ", input_parts: collections.abc.Sequence[int] | None = None";
  const std::string output_parts = ", output_parts: collections.abc.Sequence[int] | None = None";
  bind("all_reduce", Collective<kAllReduce>, StrCat("tensor", like, op, ", *", algorithm),
       "Reduces in place. Every rank gets the same bits.");
  bind("reduce", Collective<kReduce>, StrCat("tensor", like, ", root: int", op, ", *", algorithm),
       "Reduces into the root's tensor, and leaves the others.");
  bind("broadcast", Collective<kBroadcast>, StrCat("tensor", like, ", root: int, *"),
       "Copies the root's tensor to every rank.");
  bind("reduce_scatter", Collective<kReduceScatter>, StrCat(both, op, dim, input_parts),
       "Splits `input` into `size` parts along `dim`, and gives rank r part r, reduced.");
  bind("all_gather", Collective<kAllGather>, StrCat(both, dim, output_parts, algorithm),
       "Joins or stacks the ranks' inputs along `dim`, in rank order.");
  bind("gather", Collective<kGather>,
       StrCat("output", like, " | None, input", like, ", root: int", dim, output_parts),
       "all_gather for the root alone. The other ranks' `output` is ignored.");
  bind("scatter", Collective<kScatter>, StrCat(both, " | None, root: int", dim, input_parts),
       "Gives rank r part r of the root's input. The other ranks' `input` is ignored.");
  bind("all_to_all", Collective<kAllToAll>, StrCat(both, dim, input_parts, output_parts),
       "Part r of rank s's input becomes part s of rank r's output.");

  using SecondsArg = Typed<const_name("float")>;
  using StreamArg = Typed<const_name("Stream")>;
  group
      .def(
          "send",
          [](const ProcessGroup& self, TensorArg tensor, int to, int tag, SecondsArg timeout,
             StreamArg stream) {
            Message(self, kSend, tensor, to, tag, timeout.object, stream.object);
          },
          "tensor"_a, "to"_a, nb::kw_only(), "tag"_a = 0, "timeout"_a = nb::none(),
          "stream"_a = nb::none(),
          "Waits for rank `to` to call recv with this tag, and gives it the tensor.")
      .def(
          "recv",
          [](const ProcessGroup& self, TensorArg tensor, std::optional<int> source, int tag,
             SecondsArg timeout, StreamArg stream) {
            if (source.value_or(0) < 0) Raise(PyExc_IndexError, "There is no rank ", *source, ".");
            return Message(self, kRecv, tensor, source.value_or(ProcessGroup::kAnyRank), tag,
                           timeout.object, stream.object);
          },
          "tensor"_a, "source"_a.none(), nb::kw_only(), "tag"_a = 0, "timeout"_a = nb::none(),
          "stream"_a = nb::none(),
          "Receives what `source` sends with this tag, or any rank if that is None, and returns "
          "the\n"
          "sender.");
}

}  // namespace paddle_lite::python
