#pragma once

#include <cstddef>
#include <string>

#include "paddle_lite/python/arguments.h"
#include "platform/internal.h"

namespace paddle_lite::python {

template <typename Stats>
struct StatsField {
  const char* name;
  std::size_t Stats::*member;
  const char* doc;
};

// A struct of counts, as a class whose repr shows them all. `fields` lasts for good.
template <typename Stats, std::size_t kCount>
void BindStats(nb::module_& module, const char* name, const char* doc,
               const std::array<StatsField<Stats>, kCount>& fields) {
  nb::class_<Stats> stats(module, name, doc);
  for (const auto& field : fields) stats.def_ro(field.name, field.member, field.doc);
  stats.def("__repr__", [name, &fields](const Stats& self) {
    std::string text;
    for (const auto& field : fields) {
      text += StrCat(text.empty() ? "" : ", ", field.name, "=", self.*field.member);
    }
    return StrCat(name, "(", text, ")");
  });
}

}  // namespace paddle_lite::python
