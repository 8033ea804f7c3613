#!/usr/bin/env bash
# Sets up the machine, builds a preset in build/PRESET and runs its tests.
# Usage: tools/test.sh [PRESET] [--only=PROGRAM,...] [CMAKE_OPTION...] [-- CTEST_OPTION...]
#   PRESET  is one of those that `cmake --list-presets` names
#   --only  builds and runs just these test programs, with and without the simulator
# Example: tools/test.sh asan --only=memory_test
set -euo pipefail

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  sed -n '2,6s/^# //p' "$0"
  exit
fi
cd "$(dirname "$(readlink -f "$0")")/.."

preset=default
if [[ $# -gt 0 && $1 != -* ]]; then
  preset=$1
  shift
fi
cmake_options=() programs=()
while [[ $# -gt 0 && $1 != -- ]]; do
  if [[ $1 == --only=* ]]; then
    IFS=, read -ra programs <<<"${1#*=}"
  else
    cmake_options+=("$1")
  fi
  shift
done
shift || true

tools/setup.sh
cmake --preset "$preset" "${cmake_options[@]}"
cmake --build "build/$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
  --target "${programs[@]:-all}"
if ((${#programs[@]} > 0)); then
  set -- --tests-regex "^($(IFS='|' && echo "${programs[*]}"))(_on_sim)?\$" "$@"
fi

# Older sanitizer runtimes crash at start where the kernel randomises addresses widely.
launcher=()
if grep -q '^PADDLE_LITE_SANITIZE:.*=.' "build/$preset/CMakeCache.txt" &&
  setarch -R true 2>/dev/null; then
  launcher=(setarch -R)
fi
"${launcher[@]}" ctest --test-dir "build/$preset" --parallel "$(nproc)" --output-on-failure \
  --no-tests=error --output-junit report.xml --test-output-size-passed 100000000 "$@"
if [[ -v PADDLE_LITE_CHECK_SKIPS ]]; then
  tools/check_skips.py "build/$preset/report.xml"
fi
