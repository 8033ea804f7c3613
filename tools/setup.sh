#!/usr/bin/env bash
# Installs what the build, the tests and the benchmarks need, where it is missing. The CUDA Toolkit
# is optional and is left to you.
# Usage: tools/setup.sh [--lint | --python | --compare | --aarch64]
# These add what tools/lint.sh, the wheel, tools/compare.sh and tools/aarch64_test.sh need.
set -euo pipefail

packages=(
  g++ cmake ninja-build ccache pkgconf
  libgflags-dev libgoogle-glog-dev libhwy-dev nlohmann-json3-dev libeigen3-dev libopenblas-dev
  libxxhash-dev zlib1g-dev xz-utils zstd libzstd-dev libgtest-dev libgmock-dev libbenchmark-dev
  # The tests use only MPICH's launcher. Open MPI has the higher priority among the system's
  # alternatives, so it stays the MPI that CMake finds.
  libopenmpi-dev openmpi-bin mpich
)

die() {
  echo "setup: $*" >&2
  exit 1
}

case "$*" in
  '') ;;
  --lint) packages+=(git clang-format shellcheck universal-ctags python3 python3-venv) lint=1 ;;
  --python) packages+=(python3 python3-dev python3-venv) ;;
  --compare)
    packages+=(libtcmalloc-minimal4 libjemalloc2 libmimalloc2.0 python3-dev python3-venv)
    ;;
  --aarch64) packages+=(g++-aarch64-linux-gnu mmdebstrap qemu-user-static) ;;
  *) die "usage: tools/setup.sh [--lint | --python | --compare | --aarch64]" ;;
esac

install_missing() {
  local package missing=() sudo=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '<${db:Status-Status}>' "$package" 2>/dev/null) == *'<installed>'* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if (($(id -u) != 0)); then
    command -v sudo >/dev/null || die "there is no sudo. As root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  echo "setup: installing ${missing[*]}"
  local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One broken third-party source fails the update, but need not stop the installation.
  "${apt[@]}" update || echo "setup: apt-get update failed; trying the lists at hand" >&2
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
    die "apt-get could not install ${missing[*]}. Debian 12, Ubuntu 24.04 and later have them all."
}

if command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; then
  install_missing
  if [[ -v lint ]]; then
    # Version 22 is much faster, where the system has it.
    packages=(clang-tidy-22)
    apt-cache show clang-tidy-22 >/dev/null 2>&1 || packages=(clang-tidy)
    install_missing
  fi
else
  echo "setup: this system has no apt, so nothing was installed. If the build stops, install its" \
    "equivalents of: ${packages[*]}" >&2
fi

command -v ninja >/dev/null || die "Ninja is not on PATH; install it."
command -v cmake >/dev/null || die "CMake is not on PATH; install version 3.25 or later."
version=$(cmake --version | sed -n 's/^cmake version //p')
printf '%s\n' 3.25 "$version" | sort --check=quiet --version-sort ||
  die "$(command -v cmake) is version $version; put CMake 3.25 or later first on PATH."

read -ra compiler <<<"${CXX:-c++}"
"${compiler[@]}" -std=c++20 -fsyntax-only -x c++ - 2>/dev/null <<'CPP' ||
#include <bit>
#include <span>
static_assert(std::bit_cast<unsigned>(0.0F) == std::span<int>().size());
CPP
  die "${compiler[*]} cannot compile C++20; set CXX to GCC 12, Clang 14 or later."
