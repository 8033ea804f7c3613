#include <array>
#include <memory>
#include <vector>

#include "memory/pools.h"
#include "memory/scope.h"
#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/gil.h"
#include "paddle_lite/python/stats.h"
#include "platform/flags.h"

namespace paddle_lite::python {
namespace {

using memory::Stats;

constexpr std::array<StatsField<Stats>, 9> kFields = {{
    {"allocated", &Stats::allocated, "Live blocks, at their rounded sizes."},
    {"reserved", &Stats::reserved, "All that the pool holds. Never above the limit."},
    {"peak_allocated", &Stats::peak_allocated, "Short by at most 64 MiB or limit / 256."},
    {"peak_reserved", &Stats::peak_reserved, "The most that has been reserved."},
    {"limit", &Stats::limit, "The most that may be reserved."},
    {"system_allocations", &Stats::system_allocations, "How often the pool has grown."},
    {"cuda_pinned", &Stats::cuda_pinned, "Reserved host memory that CUDA has pinned."},
    {"mlocked", &Stats::mlocked, "Reserved host memory that is only locked."},
    {"pageable", &Stats::pageable, "Reserved host memory that is neither."},
}};

struct LabelScope {
  std::string label;
};

// Scopes must end on their own thread and in order, whatever a generator does with its `with`. So
// the thread owns them, and each exit ends the innermost.
struct OpenScopes {
  ~OpenScopes() {
    while (!stack.empty()) stack.pop_back();
  }
  std::vector<std::unique_ptr<memory::Scope>> stack;
};
thread_local OpenScopes open_scopes;

void SetFlagFrom(const std::string& name, Typed<const_name("str | bool | int | float")> value) {
  const std::string text = ToText(value.object);
  WithoutGil([&] { SetFlag(name, PyBool_Check(value.object.ptr()) ? ToLower(text) : text); });
}

}  // namespace

void BindMemory(nb::module_& module) {
  module.def("set_flag", SetFlagFrom, "name"_a, "value"_a,
             "Sets a flag, over the variable FLAGS_<name>. A limit applies at once.");
  module.def(
      "get_flag", [](const std::string& name) { return GetFlag(name); }, "name"_a,
      "The flag's value, as text.");

  BindStats(module, "MemoryStats", "A snapshot of one pool. Sizes are in bytes.", kFields);
  module.def(
      "memory_stats", [](PlaceArg place) { return memory::GetStats(ToPlace(place)); }, "place"_a,
      "The state of the place's pool. Other frameworks' tensors do not count.");
  module.def(
      "reset_memory_peaks", [](PlaceArg place) { memory::ResetPeaks(ToPlace(place)); }, "place"_a,
      "Lowers the pool's peaks to their present values.");
  module.def(
      "release_memory",
      [](PlaceArg place) {
        return ResultWithoutGil([where = ToPlace(place)] { return memory::Release(where); });
      },
      "place"_a, "Returns the pool's idle memory to the system, and gives their bytes.");
  module.def(
      "set_memory_limit",
      [](PlaceArg place, std::size_t nbytes) {
        WithoutGil([where = ToPlace(place), nbytes] { memory::SetLimit(where, nbytes); });
      },
      "place"_a, "nbytes"_a,
      "Bounds what the pool reserves. Raises RuntimeError if live tensors hold more.");

  nb::class_<LabelScope>(module, "memory_scope",
                         "A context manager that labels this thread's allocations in the\n"
                         "recording that the flag memory_trace_file makes.")
      .def(nb::init<std::string>(), "label"_a, "Nested labels join with '/'.")
      .def("__enter__",
           [](const LabelScope& self) {
             open_scopes.stack.push_back(std::make_unique<memory::Scope>(self.label));
           })
      .def(
          "__exit__",
          [](const LabelScope&, const nb::args&) {
            if (!open_scopes.stack.empty()) open_scopes.stack.pop_back();
          },
          nb::sig("def __exit__(self, *args: object) -> None"));
}

}  // namespace paddle_lite::python
