#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/gil.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

std::uintptr_t HandleOf(const Stream& stream) {
  return reinterpret_cast<std::uintptr_t>(stream.native_handle());
}

}  // namespace

void BindStreams(nb::module_& module) {
  nb::class_<Event>(module, "Event", "The work that a stream had queued at Stream.record().")
      .def("is_done", &Event::IsDone, "Whether that work is done. It never blocks.")
      .def(
          "wait", [](const Event& self) { WithoutGil([&] { self.Wait(); }); },
          "Blocks until that work is done.");

  nb::class_<Stream>(module, "Stream",
                     "A queue of work that runs in order. A host place's runs its work at once.")
      .def(
          "__init__", [](Stream* self, PlaceArg place) { new (self) Stream(ToPlace(place)); },
          "place"_a, "A new stream, which does not order with CUDA's legacy default stream.")
      .def_static(
          "borrow",
          [](PlaceArg place, std::uintptr_t handle) {
            return Stream::Borrow(ToPlace(place), reinterpret_cast<CUstream_st*>(handle));
          },
          "place"_a, "handle"_a,
          "Uses another's cudaStream_t, such as torch.cuda.Stream.cuda_stream, which must outlive\n"
          "the result. 0 is the legacy default stream. Keep the result while you use the stream.")
      .def_prop_ro(
          "place", [](const Stream& self) { return ToString(self.place()); }, "Where it works.")
      .def_prop_ro("native_handle", HandleOf, "The cudaStream_t, or 0 on a host place.")
      .def("record", &Stream::Record, "An event for the work queued so far.")
      .def(
          "wait_for",
          [](const Stream& self, const Event& event) { WithoutGil([&] { self.WaitFor(event); }); },
          "event"_a, "Holds back later work until the event is done.")
      .def(
          "wait", [](const Stream& self) { WithoutGil([&] { self.Wait(); }); },
          "Blocks until the work queued so far is done.")
      .def(
          "__eq__",
          [](const Stream& self, nb::handle other) {
            return nb::isinstance<Stream>(other) && self == nb::cast<const Stream&>(other);
          },
          "other"_a.none())
      .def("__hash__", HandleOf)
      .def("__repr__", [](const Stream& self) {
        return StrCat("Stream(place='", self.place(), "', native_handle=", HandleOf(self), ")");
      });

  module.def(
      "default_stream", [](PlaceArg place) { return Stream(DefaultStream(ToPlace(place))); },
      "place"_a, "Where calls run that name no stream and share no tensor with a framework.");
  module.def("cuda_device_count", CUDADeviceCount,
             "The GPUs that this process can use: 0 with no driver, or in a build without CUDA.");
}

}  // namespace paddle_lite::python
