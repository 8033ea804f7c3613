#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, ASan and UBSan, one after another, and stops at a finding.
# Usage: tools/fuzz.sh [SECONDS [TARGET...]]   (300 seconds each by default; 0 only builds)
set -euo pipefail

die() {
  echo "fuzz: $*" >&2
  exit 1
}

cd "$(dirname "$(dirname "$(readlink -f "$0")")")"
seconds=${1:-300}
[[ $seconds =~ ^(0|[1-9][0-9]*)$ ]] || die "usage: tools/fuzz.sh [SECONDS [TARGET...]]"
all=(header index manifest pickle zip npy gguf trace place flag)
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=("${all[@]}")
for target in "${targets[@]}"; do
  [[ -f tests/fuzz/${target}_fuzz.cc ]] || die "there is no target $target. Use: ${all[*]}"
done

build=build/fuzz
if [[ ! -f $build/build.ninja ]]; then
  tools/setup.sh
  clang=${CLANG:-clang++}
  [[ -f $("$clang" -print-file-name="libclang_rt.fuzzer-$(uname -m).a") ||
    -f $("$clang" -print-file-name=libclang_rt.fuzzer.a) ]] ||
    die "$clang with libFuzzer is missing. Install clang and libclang-rt-dev, or set CLANG."
  cmake -S tests/fuzz/libfuzzer -B $build -G Ninja -DCMAKE_CXX_COMPILER="$clang" >/dev/null
fi
cmake --build $build --target "${targets[@]/%/_fuzz}"
((seconds > 0)) || exit 0

for target in "${targets[@]}"; do
  log=$build/$target.log
  mkdir -p "$build/corpus/$target"
  # Older sanitizers crash at start under wide address randomisation.
  if ! setarch -R "$build/${target}_fuzz" -max_total_time="$seconds" -max_len=8192 -timeout=10 \
    -dict=tests/fuzz/words.dict -artifact_prefix="$build/$target-" \
    "$build/corpus/$target" "tests/fuzz/seeds/$target" 2>"$log"; then
    tail -n 40 "$log" >&2
    die "$target failed; see $log. Fix it, and keep the input in tests/fuzz/seeds/$target."
  fi
  echo "$target: $(grep -a DONE "$log")"
done
