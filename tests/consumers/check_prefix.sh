#!/usr/bin/env bash
# Checks the installed files. Usage: check_prefix.sh PREFIX
set -uo pipefail
shopt -s nullglob globstar
cd "$1" || exit 1
status=0

fail() {
  echo "FAILED: $*" >&2
  status=1
}

[[ $(ls include) == paddle_lite ]] || fail "include/ holds more than paddle_lite/"
[[ -z $(find include -type l -o -name internal.h) ]] || fail "include/ holds links or private headers"

for library in lib*/**/libpaddle_lite_core.so; do
  dynamic=$(readelf -d "$library")
  [[ $dynamic == *'soname: [libpaddle_lite_core.so.'* ]] || fail "$library has no soname"
  [[ $dynamic == *NODELETE* ]] || fail "$library can be unloaded"
  [[ ! $dynamic =~ libgflags|libglog ]] || fail "$library needs gflags or glog"
  # A template's demangled name starts with its return type, so this reads the mangled ones.
  foreign=$(nm -D --defined-only "$library" | grep -vE ' _Z(T[ISV])?N[KRO]*11paddle_lite')
  [[ -z $foreign ]] || fail "$library exports $foreign"
done

for file in lib*/**/*.so bin/*; do
  dynamic=$(readelf -d "$file")
  [[ $dynamic != *'(RPATH)'* ]] || fail "$file has an RPATH, which pl_cuda_sim cannot override"
  [[ $dynamic != *libunwind* ]] || fail "$file links libunwind"
  [[ $dynamic != *libcudart* || $dynamic == *'(RUNPATH)'* ]] || fail "$file has no way to cudart"
done

for program in bin/*; do
  env -i "$program" --help >/dev/null || fail "$program does not start in an empty environment"
done
exit $status
