#!/usr/bin/env bash
# Builds with conda-forge's CUDA Toolkit 12.8, the oldest that we support, and runs the tests that
# need no simulator. It needs micromamba.
# Usage: tools/cuda12_test.sh [--only=PROGRAM,...] [CMAKE_OPTION...] [-- CTEST_OPTION...]
set -euo pipefail

die() {
  echo "cuda12_test: $*" >&2
  exit 1
}

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  sed -n '2,4s/^# //p' "$0"
  exit
fi
cd "$(dirname "$(readlink -f "$0")")/.."

toolkit=$PWD/build/cuda12-toolkit
if [[ ! -x $toolkit/bin/nvcc ]]; then
  command -v micromamba >/dev/null || die "micromamba is not on PATH; install it."
  micromamba create --quiet --yes --prefix "$toolkit" --override-channels --channel conda-forge \
    cuda-version=12.8 cuda-nvcc-impl cuda-cudart-dev libcublas-dev cuda-nvtx-dev
fi

# The linker must not find another toolkit's libraries.
env -u LIBRARY_PATH tools/test.sh cuda12 "$@"
cmake --build build/cuda12 --target paddle_lite_core
[[ $(readelf -d build/cuda12/libpaddle_lite_core.so) == *'[libcudart.so.12]'* ]] ||
  die "the library was linked with another runtime than libcudart.so.12."
