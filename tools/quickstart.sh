#!/usr/bin/env bash
# Sets up the machine, builds the commands, and loads and verifies a checkpoint on each place.
# Usage: tools/quickstart.sh [CHECKPOINT]
# CHECKPOINT is a safetensors file, a shard index or a folder; the default is a generated GPT-2.
set -euo pipefail

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  sed -n '2,4s/^# //p' "$0"
  exit
fi
if (($# > 1)); then
  echo "quickstart: expected at most one checkpoint; quote a path that has spaces." >&2
  exit 1
fi
if (($# == 1)) && [[ ! -e $1 ]]; then
  echo "quickstart: there is no file or folder '$1'." >&2
  if [[ $1 == *://* ]]; then
    echo "It is a URL. Download the checkpoint, and give its path." >&2
  elif [[ $1 == \~* ]]; then
    echo "The shell does not expand '~' in quotes. Write \$HOME there, or give the full path." >&2
  elif [[ $1 =~ ^[[:alnum:]][[:alnum:]._-]*(/[[:alnum:]._-]+)?$ && ! -e ${1%%/*} &&
    $1 != *.safetensors && $1 != *.json ]]; then
    echo "If it names a model on the Hugging Face hub, run \`hf download $1\`" \
      "and give the folder that it prints." >&2
  fi
  exit 1
fi

# The working directory stays the caller's, so that a relative CHECKPOINT keeps its meaning.
root=$(dirname "$(dirname "$(readlink -f "$0")")")
bin=$root/build/default/bin
checkpoint=${1:-$root/build/gpt2_shaped.safetensors}

step() {
  printf '\n== %s\n' "$*"
}

"$root/tools/setup.sh"
step "Building in $root/build/default"
targets=(pl_info pl_load)
(($# == 1)) || targets+=(pl_make_checkpoint)
cmake -S "$root" --preset default >/dev/null
cmake --build "$root/build/default" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
  --target "${targets[@]}"

if [[ ! -e $checkpoint ]]; then
  step "Generating $checkpoint"
  "$bin/pl_make_checkpoint" --out="$checkpoint"
fi

step pl_info
"$bin/pl_info"

places=(cpu pinned)
if [[ $("$bin/pl_info" --json) == *'"cuda:0"'* ]]; then
  places+=(cuda:0)
fi
for place in "${places[@]}"; do
  step "pl_load --model=${checkpoint@Q} --place=$place --verify"
  "$bin/pl_load" --model="$checkpoint" --place="$place" --verify
done
printf '\nThe commands are in %s; each has --help.\n' "$bin"
