// Binding the functions of a library that is opened at first use.
#pragma once

#include <dlfcn.h>

#include <string_view>

#include "platform/base/fail.h"

namespace paddle_lite {

// Sets `function` to the library's symbol, and says whether there is one. If not, dlerror says why.
template <typename Pointer>
bool FindFunction(void* library, const char* name, Pointer& function) {
  function = reinterpret_cast<Pointer>(dlsym(library, name));
  return function != nullptr;
}

struct SharedLibrary {
  void* handle;  // From dlopen. It is never closed.
  std::string_view name;
  std::string_view remedy;  // A sentence on what to do if it lacks a function.
};

// A function that the library must have, with its name for messages.
template <typename Pointer>
struct LibraryFunction {
  // Throws kUnavailable if it is missing.
  LibraryFunction(const SharedLibrary& library, const char* symbol) : name(symbol) {
    if (FindFunction(library.handle, symbol, pointer)) return;
    Fail(ErrorCode::kUnavailable, "The installed ", library.name, " lacks ", name, ". ",
         library.remedy);
  }

  const char* name;
  Pointer pointer = nullptr;
};

}  // namespace paddle_lite
