#!/usr/bin/env bash
# Runs the application's programs. Usage: run_application.sh BIN
set -uo pipefail
cd "$1" || exit 1
unset "${!FLAGS_@}" "${!GLOG_@}"
status=0

report() {
  printf 'FAILED: %s\n%s\n' "$1" "$2" >&2
  status=1
}

passes() {
  local output
  output=$(env "$@" 2>&1) || report "$*" "$output"
}

# Usage: refuses TEXT COMMAND...
refuses() {
  local output
  output=$(env "${@:2}" 2>&1)
  [[ $? == 1 && $output == *"$1"* ]] || report "${*:2} should exit 1 with: $1" "$output"
}

# Usage: flags EXPECTED_MIB SET_BEFORE_PARSING SET_AFTER_PARSING [GFLAG...]
limit=cuda_pinned_memory_limit_mb
passes ./flags 8 - - --$limit=8
passes FLAGS_$limit=12 ./flags 12 - -
passes ./flags 16 - 16
passes FLAGS_$limit=12 ./flags 8 - - --$limit=8
passes FLAGS_$limit=12 ./flags 16 16 -
passes ./flags 8 16 - --$limit=8
passes ./flags 16 - 16 --$limit=8

fraction=fraction_of_cuda_pinned_memory_to_use
for value in -1 1.5 nan 0,5 half; do
  refuses "--$fraction must be a number from 0 to 1" ./flags 8 - - --$fraction=$value
  refuses "FLAGS_$fraction must be a number from 0 to 1" FLAGS_$fraction=$value ./flags 8 8 -
done

for initialised in before after never; do
  passes ./glog $initialised
done

passes ./eigen
passes ./own_names_first
passes ./own_names_last
passes ./own_gflags_shared --$fraction=7
if [[ -e own_gflags_static ]]; then
  passes ./own_gflags_static --$fraction=7
else
  echo "Skipped the static gflags and glog: this system has no archives of them."
  [[ ! -v PADDLE_LITE_CHECK_SKIPS ]]
fi

[[ ! -e mpi ]] || passes ./mpi
[[ ! -e kernel ]] || passes ./kernel

for plugin in ./plugin_core.so ./plugin_paddle_lite.so; do
  passes ./loader $plugin
done
# The loader proves less than it seems to, because one unique symbol also keeps a library loaded.
for plugin in ./plugin_*.so; do
  if nm -C --defined-only "$plugin" | grep -E 'paddle_lite::(SetFlag|.*WriteToGlog)\(' >/dev/null; then
    [[ $(readelf -d "$plugin") == *NODELETE* ]] || report "$plugin can be unloaded" ""
  fi
done
exit $status
