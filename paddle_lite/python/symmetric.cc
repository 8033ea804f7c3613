#include "framework/distributed/symmetric_memory.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/groups.h"

namespace paddle_lite::python {
namespace {

Tensor Allocate(ShapeArg shape, DTypeArg dtype, PlaceArg place, const ProcessGroup& group,
                std::optional<std::uint64_t> alloc_id) {
  const auto make = [&, dims = ToShape(shape), type = ToDType(dtype), where = ToPlace(place)] {
    return SymmetricEmpty(dims, type, where, group, {.alloc_id = alloc_id});
  };
  return ResultWithoutGil(make);
}

// Calls `share`, which may be collective, without the GIL.
template <typename Share>
auto ShareOrRefuse(TensorArg tensor, const ProcessGroup& group, const Share& share) {
  Tensor taken;
  ConvertOrRefuse({&group, 1}, [&] { taken = FromObject(tensor); });
  std::optional<decltype(share(taken, group))> result;
  WaitForRanks([&] { result = ResultWithoutGil([&] { return share(taken, group); }); });
  return *std::move(result);
}

Tensor Buffer(const SymmetricMemory& self, int rank, std::optional<ShapeArg> shape,
              std::optional<DTypeArg> dtype, std::int64_t offset) {
  Tensor whole = self.Buffer(rank);
  if (!shape && !dtype && offset == 0) return whole;
  return self.Buffer(rank, shape ? ToShape(*shape) : whole.dims(),
                     dtype ? ToDType(*dtype) : whole.dtype(), offset);
}

// A signal is ordered with other frameworks' use of all the buffers, as it is with ours.
void Signal(const SymmetricMemory& self, int channel, std::optional<double> timeout,
            const OptionalStream& stream, FunctionRef<void(const SignalOptions&)> signal) {
  CallOperands call(stream);
  for (int rank = 0; rank < self.size(); ++rank) call.Take(self.Buffer(rank));
  SignalOptions options = {.channel = channel, .stream = call.stream(self.Buffer(0).place())};
  if (timeout) options.timeout = ToTimeout(*timeout);
  WaitForRanks([&] { call.Run([&] { signal(options); }); });
}

}  // namespace

void BindSymmetricMemory(nb::module_& module) {
  const auto channel = "channel"_a = 0;
  const auto timeout = "timeout"_a = nb::none();
  const auto stream = "stream"_a = nb::none();
  using Seconds = std::optional<double>;
  nb::class_<SymmetricMemory>(
      module, "SymmetricMemory",
      "Every rank's buffer, as one rank sees them.\n\n"
      "Only signals and barriers order one rank's use of a buffer with another's.")
      .def_prop_ro("rank", &SymmetricMemory::rank, "This process's number in the group.")
      .def_prop_ro("size", &SymmetricMemory::size, "The number of ranks.")
      .def("buffer", Buffer, "rank"_a, "shape"_a = nb::none(), "dtype"_a = nb::none(),
           "offset"_a = 0, "A rank's buffer, or a contiguous view of it from `offset` elements on.")
      .def(
          "put_signal",
          [](const SymmetricMemory& self, int to, int on, Seconds seconds,
             const OptionalStream& in) {
            Signal(self, on, seconds, in,
                   [&](const auto& options) { self.PutSignal(to, options); });
          },
          "to"_a, nb::kw_only(), channel, timeout, stream,
          "Signals a rank, once it has taken this one's last signal on the channel.")
      .def(
          "wait_signal",
          [](const SymmetricMemory& self, int from, int on, Seconds seconds,
             const OptionalStream& in) {
            Signal(self, on, seconds, in,
                   [&](const auto& options) { self.WaitSignal(from, options); });
          },
          "source"_a, nb::kw_only(), channel, timeout, stream,
          "Waits for a rank's signal, and takes it.")
      .def(
          "barrier",
          [](const SymmetricMemory& self, int on, Seconds seconds, const OptionalStream& in) {
            Signal(self, on, seconds, in, [&](const auto& options) { self.Barrier(options); });
          },
          nb::kw_only(), channel, timeout, stream, "Waits for every rank.");

  module.def("symmetric_empty", Allocate, "shape"_a, "dtype"_a = "float32", nb::kw_only(),
             "place"_a, "group"_a, "alloc_id"_a = nb::none(),
             "An uninitialised tensor that rendezvous can share. It is not a collective call.");
  module.def(
      "rendezvous",
      [](TensorArg tensor, const ProcessGroup& group) {
        return ShareOrRefuse(tensor, group, Rendezvous);
      },
      "tensor"_a, "group"_a,
      "Maps the other ranks' tensors from symmetric_empty. It is collective the first time.");
  module.def(
      "multicast_pointer",
      [](TensorArg tensor, const ProcessGroup& group) {
        return Address(ShareOrRefuse(tensor, group, MulticastPointer));
      },
      "tensor"_a, "group"_a,
      "A symmetric tensor's address for multimem instructions. It is collective the first time.");
}

}  // namespace paddle_lite::python
