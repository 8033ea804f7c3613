#!/usr/bin/env bash
# What a user is told of a CUDA Toolkit or a driver that is too old. Both are imitations.
# Usage: old_cuda_test.sh toolkit CXX SOURCE_DIR | driver CXX PL_INFO CUDA_MAJOR_VERSION
set -euo pipefail
compiler=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Usage: says STATUS TEXT COMMAND...
says() {
  local output status=0
  output=$("${@:3}" 2>&1) || status=$?
  # CMake wraps its messages.
  if ((status == $1)) && [[ $(tr -s ' \n' ' ' <<<"$output") == *"$2"* ]]; then return; fi
  echo "${*:3}: wanted status $1 and '$2', got $status and: $output" >&2
  exit 1
}

if [[ $1 == toolkit ]]; then
  mkdir -p cuda/{bin,include,lib64}
  touch cuda/include/cuda_runtime.h cuda/lib64/libcudart.so
  printf '#!/bin/sh\necho "Cuda compilation tools, release 12.4, V12.4.131"\n' >cuda/bin/nvcc
  chmod +x cuda/bin/nvcc
  configure=(cmake -S "$3" -B build -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$compiler"
    -DCUDAToolkit_ROOT="$scratch/cuda" -DPADDLE_LITE_WITH_MPI=OFF
    -DPADDLE_LITE_BUILD_{TOOLS,TESTS,BENCHMARKS}"=OFF")
  reason='CUDA Toolkit 12.4.131 is too old. Install CUDA Toolkit 12.8 or later'
  says 1 "$reason" "${configure[@]}" -DPADDLE_LITE_WITH_CUDA=ON
  says 0 "$reason" "${configure[@]}" -DPADDLE_LITE_WITH_CUDA=AUTO
  # The one file of the library that has the message.
  object=CMakeFiles/paddle_lite_objects.dir/platform/cuda/no_runtime.cc.o
  cmake --build build --target $object
  says 0 "built without CUDA, as $reason" strings build/$object
  exit
fi

# Makes a driver that has nothing but its version.
driver() {
  "$compiler" -shared -fPIC -x c++ -o libcuda.so.1 - \
    <<<"extern \"C\" int cuDriverGetVersion(int* version) { *version = $1; return 0; }"
}
export LD_LIBRARY_PATH=$scratch
needed=$4.0
(($4 > 12)) || needed=12.8
driver 12020
says 0 "driver is too old: it supports CUDA 12.2, and this build needs $needed. Upgrade the driver)" "$3"
if (($4 > 12)); then
  driver 12090
  says 0 "needs $needed. Upgrade the driver, or build with CUDA Toolkit 12.9)" "$3"
fi
driver 0
says 0 "(there is no NVIDIA driver)" "$3"
