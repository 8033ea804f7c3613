#include <algorithm>
#include <list>

#include "memory/arena.h"
#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/gil.h"

namespace paddle_lite::python {
namespace {

using memory::Arena;

struct OpenUse {
  explicit OpenUse(const Arena& arena) : entered(&arena), in_use(arena.Use()) {}

  const Arena* entered;
  Arena::InUse in_use;
};
// A use must end on its own thread, whatever a generator does with its `with`. The newest is first.
thread_local std::list<OpenUse> open_uses;

void Exit(const Arena& self, const nb::args& /*exception*/) {
  const auto newest = std::ranges::find(open_uses, &self, &OpenUse::entered);
  if (newest != open_uses.end()) open_uses.erase(newest);
}

}  // namespace

void BindArenas(nb::module_& module) {
  nb::class_<Arena>(module, "Arena",
                    "Memory that can sleep and wake at the same addresses. Inside `with arena:`,\n"
                    "this thread's new tensors on the place go into it.")
      .def(
          "__init__",
          [](Arena* self, PlaceArg place) {
            WithoutGil([self, where = ToPlace(place)] { new (self) Arena(where); });
          },
          "place"_a)
      .def_prop_ro(
          "place", [](const Arena& self) { return ToString(self.place()); },
          "Its place, whose limit it shares.")
      .def_prop_ro("asleep", &Arena::asleep,
                   "While it is, calls on its tensors raise RuntimeError.")
      .def(
          "sleep",
          [](const Arena& self, bool discard) {
            WithoutGil([&] { self.Sleep({.discard = discard}); });
          },
          nb::kw_only(), "discard"_a = false,
          "Waits for the devices, and gives the pages back. A device's contents wait in pinned\n"
          "memory, and a host's stay. With `discard` they are dropped, and come back as zeros.")
      .def(
          "wake", [](const Arena& self) { WithoutGil([&] { self.Wake(); }); },
          "Maps and fills the pages again. Raises MemoryError, and stays asleep, if there is no "
          "room.")
      .def(
          "__enter__",
          [](nb::pointer_and_handle<Arena> self) {
            open_uses.emplace_front(*self.p);
            return nb::borrow(self.h);
          },
          nb::sig("def __enter__(self) -> Arena"))
      .def("__exit__", Exit, nb::sig("def __exit__(self, *args: object) -> None"))
      .def("__repr__", [](const Arena& self) {
        return StrCat("Arena('", self.place(), "'", self.asleep() ? ", asleep" : "", ")");
      });
}

}  // namespace paddle_lite::python
