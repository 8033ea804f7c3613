#!/usr/bin/env bash
# Runs this bundle's tests and benchmarks on the GPU, writes one report, and fails if any step does.
# Usage: run.sh [--report=FILE] [--only=REGEX] [--seconds=N]
#   --report   where the report goes (gpu_report.txt)
#   --only     runs just the steps whose names match
#   --seconds  the time for the whole run (450)
set -uo pipefail

die() {
  echo "run.sh: $*" >&2
  exit 1
}

here=$(dirname "$(readlink -f "$0")")
report=gpu_report.txt only='' seconds=450
for argument in "$@"; do
  case $argument in
    -h | --help) sed -n '2,6s/^# //p' "$0" && exit ;;
    --report=?*) report=${argument#*=} ;;
    --only=?*) only=${argument#*=} ;;
    --seconds=*) seconds=${argument#*=} ;;
    *) die "unknown option '$argument'; see --help." ;;
  esac
done
[[ $seconds =~ ^[1-9][0-9]{0,5}$ ]] || die "--seconds takes a whole number from 1, not '$seconds'."
[[ -f $here/tests.tsv ]] || die "this script runs from a bundle, which tools/gpu_bundle.sh makes."
[[ $here != *[:\;]* ]] || die "LD_LIBRARY_PATH cannot hold $here. Move it to a path with no : or ;."
: >"$report" || die "cannot write the report. Name another file with --report."

scratch=$(mktemp -d) || die "cannot make a temporary folder. Set TMPDIR."
chmod 711 "$scratch" # Some tests become another user.
log=$scratch/log child=''
trap '[[ -z $child ]] || kill "$child" 2>/dev/null; rm -rf "$scratch"' EXIT
trap 'say "FAILED: interrupted."; exit 1' INT TERM

say() { printf '%s\n' "$@" | tee -a "$report"; }
quote() { sed 's/^/    /' | tee -a "$report"; }

# What the caller has chosen comes before the toolkit, as the simulator must.
libraries=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
for toolkit in ${CUDA_HOME:+"$CUDA_HOME"} /usr/local/cuda; do
  libraries+=:$toolkit/lib64:$toolkit/lib
done
# The tests expect each flag's default, and to be the only rank.
unset "${!FLAGS_@}" "${!GTEST_@}" LOCAL_WORLD_SIZE PADDLE_LITE_EXPECT_SIM

# Usage: capture SECONDS COMMAND...
# Runs it with its output in $log. Sets $problem, which is empty if it succeeded in time.
capture() {
  local start=$SECONDS status
  : >"$log"
  problem="was not run, as no time was left"
  (($1 > 0)) || return
  (cd "$scratch" && exec timeout --kill-after=3 "$1" env LD_LIBRARY_PATH="$libraries" \
    TMPDIR="$scratch" "${@:2}") </dev/null >"$log" 2>&1 &
  child=$!
  wait "$child" 2>/dev/null
  status=$? child='' problem=''
  ((status == 0)) || problem="ended with status $status"
  if (((status == 124 || status == 137) && SECONDS - start >= $1)); then
    problem="ran out of its $1 s"
  fi
}

failed=() skipped=() steps=0

# Usage: step NAME SUMMARISE BUDGET DEADLINE COMMAND...
# The budget and the deadline are percentages of the whole time, so a step that hangs spares others.
step() {
  [[ $1 =~ $only ]] || return
  local start=$SECONDS budget=$(((seconds * $3 + 99) / 100)) left=$((seconds * $4 / 100 - SECONDS))
  capture $((budget < left ? budget : left)) "${@:5}"
  local outcome=ok
  "$2" >"$scratch/summary"
  steps=$((steps + 1))
  say "" "$1: ${problem:+FAILED: }${problem:-$outcome} ($((SECONDS - start)) s)"
  quote <"$scratch/summary"
  [[ -z $problem ]] || failed+=("$1")
  [[ $outcome == ok ]] || skipped+=("$1")
}

# GoogleTest's counts, the reasons for skips and the output of each failure.
summarise_tests() {
  if ! grep -q '^\[ RUN ' "$log"; then
    [[ -z $problem ]] || tail -n 20 "$log"
    return
  fi
  awk -v problem="$problem" '
    /^\[ RUN / { test = $4; output = ""; reason = "no reason given"; lines = 0; next }
    test != "" && /^\[ +OK \]/ { passed++; test = output = ""; next }
    test != "" && /^\[ +SKIPPED \]/ { skipped++; reasons[reason]++; test = output = ""; next }
    test != "" && /^\[ +FAILED +\]/ { fail("failed"); next }
    previous ~ /: Skipped$/ && NF > 0 { reason = $0 }
    { previous = $0 }
    /^\[/ && test == "" { next }
    NF > 0 && lines++ < 30 { output = output "  " substr($0, 1, 300) "\n" }
    function fail(how) { failed++; details = details how ": " test "\n" output; test = output = "" }
    END {
      if (test != "") fail("did not finish")
      printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
      for (reason in reasons) print reasons[reason] " skipped: " reason
      printf "%s", details
      if (problem != "" && failed == 0) printf "outside the tests:\n%s", output
    }' "$log"
}

summarise_command() { cat "$log"; }

summarise_optional() {
  if [[ $problem == 'ended with status 77' ]]; then problem='' outcome=SKIPPED; fi
  cat "$log"
}

summarise_benchmarks() {
  if grep -q 'ERROR OCCURRED' "$log"; then problem=${problem:-a benchmark reported an error}; fi
  # Debian's Google Benchmark calls itself a debug build, which says nothing of the code it times.
  sed -n '/^GPU: /,$p' "$log" | grep -v -e '^-*$' -e 'built as DEBUG' || tail -n 20 "$log"
}

if ! LD_LIBRARY_PATH=$here/lib "$here/zstd" -dc "$here/programs.tar.zst" |
  tar -x --no-same-owner -C "$scratch"; then
  say "FAILED: cannot unpack the programs into $scratch. Copy the bundle again, or set TMPDIR."
  exit 1
fi

capture 60 "$scratch/bin/pl_info"
if [[ -n $problem ]]; then
  say "FAILED: pl_info $problem. The bundle needs CUDA Toolkit 13 (set CUDA_HOME to its folder)," \
    "a C library no older than the one that it was built with, and a TMPDIR where programs may run."
  quote <"$log"
  exit 1
fi
if grep -q '^GPUs  *0' "$log"; then
  say "FAILED: there is no GPU, so nothing was run: $(sed -n 's/^GPUs  *0 (\(.*\))$/\1/p' "$log")."
  exit 1
fi

export PADDLE_LITE_EXPECT_GPU=1
bandwidth_mb=256 repetitions=5 training_steps=300
if grep -q 'Simulated GPU' "$log"; then
  say "THIS IS THE SIMULATOR. No GPU ran any of this, and no time below is a GPU's." ""
  export PADDLE_LITE_EXPECT_SIM=1
  bandwidth_mb=1 repetitions=1 training_steps=2 driver="none"
else
  driver=$(timeout 20 nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null ||
    head -n 1 /proc/driver/nvidia/version 2>/dev/null)
fi
runtime=$(LD_LIBRARY_PATH=$libraries ldd "$scratch/bin/pl_info" | sed -n 's/.*libcudart.* => \(.*\) (.*/\1/p')
say "paddle_lite $(<"$here/version"), $(date -u '+%F %R UTC'), $(uname -srm)" \
  "Card     $(sed -n 's/^cuda:0 .* (\([^()]*\))$/\1/p' "$log")" \
  "Driver   $(head -n 1 <<<"${driver:-unknown}")" "Runtime  $(readlink -f "$runtime")"
[[ -z $only ]] || say "Steps    only those that match '$only'"
tee -a "$report" <"$log"
# No test needs a third device, and pl_bandwidth's time grows with the square of their number.
if grep -q '^cuda:2 ' "$log"; then
  CUDA_VISIBLE_DEVICES=$(cut -d, -f1,2 <<<"${CUDA_VISIBLE_DEVICES:-0,1}")
  export CUDA_VISIBLE_DEVICES
  say "The steps use only the first two devices."
fi

# One test is an application built with AddressSanitizer. The driver needs its shadow gap and never frees
# some memory, and older sanitizer runtimes crash where the kernel randomises addresses widely.
export ASAN_OPTIONS=protect_shadow_gap=0:detect_leaks=0
launcher=()
if setarch -R true 2>/dev/null; then launcher=(setarch -R); fi

while IFS=$'\t' read -ra words; do
  command=("${launcher[@]}" "${words[@]:1}")
  step "${words[0]}" summarise_tests 20 70 "${command[@]/#@/"$scratch"}"
done <"$here/tests.tsv"
if [[ -f $scratch/data/digits.csv ]]; then
  step example_training summarise_command 10 100 "$scratch/bin/pl_launch" --nproc=3 -- \
    "$scratch/bin/train_classifier" --data=data/digits.csv --place=cuda:0 --steps="$training_steps"
fi
step pl_bandwidth summarise_command 10 100 "$scratch/bin/pl_bandwidth" --max_mb=$bandwidth_mb
for family in Alloc Copy Kernel Load Pages; do
  step "bench_$family" summarise_benchmarks 15 100 "$scratch/bin/pl_gpu_bench" \
    --benchmark_filter="(^|/)$family/" --benchmark_repetitions=$repetitions
done

# These need Python and PyTorch, which the machine may lack. PYTHON names the interpreter.
# shellcheck disable=SC2016
python=(sh -c 'command -v "$0" >/dev/null || { echo "there is no $0"; exit 77; }; exec "$0" "$@"'
  "${PYTHON:-python3}")
step upload summarise_optional 20 100 "${python[@]}" data/upload.py bin $((repetitions < 3 ? 1 : 3))
step trace_peaks summarise_optional 25 100 "${python[@]}" data/trace_peaks.py bin/pl_replay \
  "$scratch"/data/*.trace.xz
step large_model summarise_optional 40 100 "${python[@]}" data/large_model.py cuda:0 large
step save_state summarise_optional 40 100 "${python[@]}" data/save_state.py cuda:0 large

where=${PADDLE_LITE_EXPECT_SIM:+ on the simulator}
if ((steps == 0)); then
  say "" "FAILED: no step matches '$only'."
elif ((${#failed[@]} > 0)); then
  say "" "FAILED$where: ${#failed[@]} of $steps steps, in $SECONDS s: ${failed[*]}"
else
  say "" "PASSED$where: $((steps - ${#skipped[@]})) steps, in $SECONDS s.${skipped[*]:+ Skipped: ${skipped[*]}.}"
fi
echo "The report is in $report."
((steps > 0 && ${#failed[@]} == 0))
