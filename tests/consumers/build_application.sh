#!/usr/bin/env bash
# Usage: build_application.sh installed|subdirectory OUR_BUILD ITS_BUILD [CMAKE_OPTION...]
set -euo pipefail
route=$1 ours=$2 build=$3
shift 3
here=$(dirname "$0")

if [[ $route == installed ]]; then
  # The package has to work from somewhere other than where it was installed.
  rm -rf "$build/staged" "$build/prefix"
  cmake --install "$ours" --prefix "$build/staged" >/dev/null
  mv "$build/staged" "$build/prefix"
  set -- "$@" -Dpaddle_lite_ROOT="$build/prefix"
fi
cmake -S "$here/application" -B "$build" --no-warn-unused-cli --log-level=WARNING -DROUTE="$route" "$@"
cmake --build "$build" --parallel "$(nproc)"

if grep '"command".*/consumers/application/[^ ]*\.cc' "$build/compile_commands.json" |
  grep -E -e '-Wshadow|-Wno-|-fvisibility|-fno-plt|HWY_|cuda[^ ]*/include'; then
  echo "The library's own compiler options reached the application." >&2
  exit 1
fi
