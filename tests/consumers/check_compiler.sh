#!/usr/bin/env bash
# Uses the installed package without CMake. Usage: check_compiler.sh CXX PREFIX VERSION PROGRAM.cc
set -euo pipefail
compiler=$1 prefix=$2 version=$3 program=$4
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name paddle_lite.pc)")
export PKG_CONFIG_PATH
pkg-config --exact-version="$version" paddle_lite || fail "pkg-config has no paddle_lite $version"
read -ra cflags <<<"$(pkg-config --cflags paddle_lite)"
read -ra libs <<<"$(pkg-config --libs paddle_lite)"

"$compiler" -std=c++20 "${cflags[@]}" "$program" "${libs[@]}" -o program \
  -Wl,--enable-new-dtags,-rpath,"$(pkg-config --variable=libdir paddle_lite)"
[[ $(env -i ./program) == 4 ]] || fail "the README's program did not print 4"

IFS=. read -r major minor patch <<<"$version"
"$compiler" -std=c++20 "${cflags[@]}" -Wundef -Werror -E -o /dev/null -x c++ - <<CPP
#include <paddle_lite/paddle_lite.h>
#if PADDLE_LITE_VERSION_MAJOR != $major || PADDLE_LITE_VERSION_MINOR != $minor || \
    PADDLE_LITE_VERSION_PATCH != $patch || PADDLE_LITE_VERSION / 100 != $((major * 100 + minor))
#error The macros are not those of version $version.
#endif
CPP

# Only the line that stops the compiler may follow the #error.
for standard in 14 17; do
  errors=$(LC_ALL=C "$compiler" -std=c++$standard "${cflags[@]}" -fsyntax-only "$program" 2>&1 |
    grep ' error: ') || true
  [[ $(wc -l <<<"$errors") == 2 && $errors == *'needs C++20'*$'\n'*stopping_after* ]] ||
    fail "C++$standard gave these errors: $errors"
done
