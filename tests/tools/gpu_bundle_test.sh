#!/usr/bin/env bash
# Packs the bundle, moves it and runs parts of it. Usage: gpu_bundle_test.sh GPU_BUNDLE_SH BUILD
set -euo pipefail
pack=$1 build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect STATUS PATTERN COMMAND...
expect() {
  local wanted=$1 pattern=$2 status=0
  "${@:3}" >out 2>&1 || status=$?
  if ((status == wanted)) && [[ $(<out) =~ $pattern ]]; then return; fi
  echo "${*:3}: wanted status $wanted and /$pattern/, got $status and:" >&2
  cat out >&2
  exit 1
}

mkdir taken && touch taken/notes
expect 1 'not a bundle' "$pack" --build="$build" taken
expect 1 'must stay under 1 MiB' "$pack" --build="$build" --limit_mb=1 packed
expect 0 'Packed' "$pack" --build="$build" packed
bundle="$scratch/moved & renamed"
mv packed "$bundle"
expect 0 'memory_test.*pl_load_test' sort "$bundle/tests.tsv"
expect 1 '' grep -F "$build" "$bundle/tests.tsv"
expect 0 'libglog' ls "$bundle/lib"
expect 1 '' compgen -G "$bundle/lib/libcu*"

expect 1 'there is no GPU' env CUDA_VISIBLE_DEVICES= "$bundle/run.sh"
expect 0 '^FAILED: there is no GPU' cat gpu_report.txt
expect 0 'skipped, as' env CUDA_VISIBLE_DEVICES= "$build/bin/pl_gpu_bench" --benchmark_filter=Load

sim=("$build/bin/pl_cuda_sim" --devices=1)
expect 0 'first two devices.*pl_load_test: ok' "${sim[@]}" --devices=3 -- "$bundle/run.sh" --only=pl_load
expect 0 'PASSED on the simulator: 6 steps' "${sim[@]}" -- "$bundle/run.sh" --only='conformance|bench'
expect 0 '^THIS IS THE SIMULATOR.*Card +Simulated GPU 0.*[1-9] skipped: This rule needs two' \
  cat gpu_report.txt
for pair in Alloc/device.*cudaMallocAsync Copy/to_pageable.*cudaMemcpy Kernel/Norm.*copy \
  Load/warm.*pinned_upload Pages/grow.*cudaMalloc Pages/{sleep,wake}/kept.*cudaMemcpy; do
  expect 0 '' grep -E "SIMULATED/$pair +[0-9.]+\$" gpu_report.txt
done

expect 0 'trace_peaks: SKIPPED.*there is no absent.*0 steps.*Skipped: trace_peaks' \
  env PYTHON=absent "${sim[@]}" -- "$bundle/run.sh" --only=trace_peaks
# PyTorch cannot load beside the simulator. This one never frees, and the decoding trace asks for
# more than ten times its peak in all.
cat >torch.py <<'END'
import types
__version__, uint8, sizes = "stand-in", None, []
cuda = types.SimpleNamespace(is_available=lambda: True, max_memory_reserved=lambda _: sum(sizes))
cuda.synchronize = lambda: None
def empty(size, dtype, device): sizes.append(size)
END
expect 0 'trace_peaks: ok.*decode +309 +1\.[0-9]+ +1\.0[0-4][0-9]( +[1-9][0-9]+\.[0-9]+){2}' \
  env PYTHONPATH="$scratch" "${sim[@]}" -- "$bundle/run.sh" --only=trace_peaks
mkdir safetensors
echo '__version__, safe_open = "stand-in", None' >safetensors/__init__.py
cat >safetensors/torch.py <<'END'
import pathlib
def load_file(path, device, backend="mmap"):
    content = memoryview(pathlib.Path(path).read_bytes())
    return {"all": content[8 + int.from_bytes(content[:8], "little") :]}
END
expect 0 'upload: ok.*stand-in.*ours +[0-9.]+ ms +1\.00.*mmap +[0-9.]+ ms.*pread +[0-9.]+ ms' \
  env PYTHONPATH="$scratch" "${sim[@]}" -- "$bundle/run.sh" --only=upload
# tools/compare.sh --check runs these steps' programs on the CPU, with the real packages.
echo 'raise ImportError("a stand-in")' >transformers.py
for step in large_model save_state; do
  expect 0 "$step: SKIPPED.*transformers does not import: a stand-in" \
    env PYTHONPATH="$scratch" "${sim[@]}" -- "$bundle/run.sh" --only=$step
done

if [[ -f $build/data/digits.csv && -x $build/bin/train_classifier ]]; then
  expect 0 'example_training: ok.*Held-out accuracy' \
    "${sim[@]}" -- "$bundle/run.sh" --only=example_training
fi

expect 1 '[1-9] failed.*failed: Conformance.AStreamsId.*cudaErrorUnknown.*FAILED on the simulator' \
  "${sim[@]}" --fail=cudaStreamGetId:50 -- "$bundle/run.sh" --only=conformance
expect 1 'a benchmark reported an error' \
  "${sim[@]}" --fail=cudaMallocAsync:1 -- "$bundle/run.sh" --only=bench_Alloc
expect 1 'no step matches' "${sim[@]}" -- "$bundle/run.sh" --only=absent

printf 'own_hang\tsh\t-c\techo "[ RUN      ] A.Hang"; sleep 60\nown_next\ttrue\n' >"$bundle/tests.tsv"
expect 1 'own_hang: FAILED: ran out of its 2 s.*did not finish: A.Hang.*own_next: ok' \
  "${sim[@]}" -- "$bundle/run.sh" --only=own_ --seconds=10
