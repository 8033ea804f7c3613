#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <span>
#include <string>

#include "framework/distributed/process_group.h"
#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/errors.h"
#include "platform/internal.h"

namespace paddle_lite::python {

// Runs `convert`, which reads the arguments of a call on these groups. If it raises, the other
// ranks are told, so that they raise too and do not wait for this one.
void ConvertOrRefuse(std::span<const ProcessGroup> groups, FunctionRef<void()> convert);
// The same for a call that is not a collective. `tell` runs without the GIL.
using Refuse = std::function<void(const ProcessGroup& group, const std::exception& why)>;
void ConvertOrRefuse(std::span<const ProcessGroup> groups, FunctionRef<void()> convert,
                     const Refuse& tell);

// Runs `work`, which waits for other ranks. Signal handlers run inside such a wait, so this and
// ConvertOrRefuse raise, and touch no group, if the thread is already in one. Needs the GIL.
void WaitForRanks(FunctionRef<void()> work);
// That check alone.
void RefuseReentry();

// Raises unless it is positive.
std::chrono::milliseconds ToTimeout(double seconds);

// The value that `given` names in one of the tables of option_names.h.
template <typename Names>
auto Choose(nb::handle given, const char* what, const Names& names) {
  const std::string text = ToText(given);
  for (const auto& [value, name] : names) {
    if (name == text) return value;
  }
  std::string known;
  for (const auto& [value, name] : names) known += StrCat(known.empty() ? "" : ", ", name);
  Raise(PyExc_ValueError, nb::repr(given).c_str(), " is not ", what, ". Use one of ", known, ".");
}

void BindCollectives(nb::class_<ProcessGroup>& group);

}  // namespace paddle_lite::python
