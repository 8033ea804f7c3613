#!/usr/bin/env bash
# Cross-builds for aarch64 on Debian, and runs the CPU tests under QEMU. It needs Linux 6.7 or later.
# Usage: tools/aarch64_test.sh [--only=PROGRAM,...] [CMAKE_OPTION...] [-- CTEST_OPTION...]
set -euo pipefail

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  sed -n '2,3s/^# //p' "$0"
  exit
fi
cd "$(dirname "$(readlink -f "$0")")/.."
tools/setup.sh --aarch64

# The arm64 packages are only unpacked, into a folder, so they cannot disturb the machine's own.
sysroot=$PWD/build/aarch64-sysroot
if [[ ! -d $sysroot ]]; then
  packages=(
    libc6-dev libstdc++6 libgomp1 libgflags-dev libgoogle-glog-dev libhwy-dev nlohmann-json3-dev
    libeigen3-dev libopenblas0-pthread libxxhash-dev zlib1g-dev libgtest-dev libgmock-dev
  )
  mkdir -p build
  rm -rf "$sysroot.partial"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include="${packages[*]}" \
    "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" - |
    tar --extract --one-top-level="$sysroot.partial" --exclude=./dev
  find "$sysroot.partial" -lname '/*' -printf '%l\n%p\n' | while read -r target && read -r link; do
    ln --symbolic --relative --force --no-dereference "$sysroot.partial$target" "$link"
  done
  # Installing OpenBLAS would have made this link.
  ln --symbolic openblas-pthread/libopenblas.so.0 "$sysroot.partial/usr/lib/aarch64-linux-gnu/"
  mv "$sysroot.partial" "$sysroot"
fi

# Tests start other aarch64 programs, so the kernel has to hand those to QEMU. These namespaces have
# it do so whatever the machine's own setting, and run the tests as an ordinary user. QEMU is the
# static build, because the other one aborts when a forked child starts a thread.
export QEMU_LD_PREFIX=$sysroot QEMU_CPU=${QEMU_CPU:-neoverse-n1}
[[ " $* " == *' -- '* ]] || set -- "$@" --
# shellcheck disable=SC2016
unshare --user --map-root-user --mount bash -ec '
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  grep ^: /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
  exec unshare --map-user=1000 --map-group=1000 "$@"' aarch64_test \
  tools/test.sh aarch64 "$@" --timeout 900 --label-exclude consumers \
  --exclude-regex 'examples_standalone|sanitized_application_test'
