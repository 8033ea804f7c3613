// What the calls on files share: paths, progress, and errors as Python's own file functions raise.
#pragma once

#include <cerrno>
#include <functional>

#include "framework/io/reader.h"
#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/gil.h"
#include "platform/error.h"

namespace paddle_lite::python {

using PathArg = Typed<const_name("str | bytes | os.PathLike[str] | os.PathLike[bytes]")>;
using ProgressArg =
    std::optional<Typed<const_name("collections.abc.Callable[[int, int], object]")>>;
using OptionalText = std::optional<std::string>;

std::string ToPath(PathArg path);

// Reports to the caller's function, and lets Ctrl-C cancel.
std::function<void(std::size_t, std::size_t)> Progress(ProgressArg report);
LoadOptions Options(std::optional<DTypeArg> dtype, ProgressArg progress);

// `path` is the caller's, or null.
[[noreturn]] void RaiseOSError(int number, const Error& error, nb::handle path);

// Raises what Python's own file functions would.
template <typename Work>
auto OnFiles(PathArg path, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const int number = error.error_number();
    if (number != 0 && number != ENOMEM) RaiseOSError(number, error, path.object);
    if (error.code() == ErrorCode::kNotFound) RaiseOSError(ENOENT, error, path.object);
    throw;
  }
}

template <typename Work>
auto Reading(PathArg path, const Work& work) {
  return OnFiles(path, [&] { return ResultWithoutGil(work); });
}

}  // namespace paddle_lite::python
