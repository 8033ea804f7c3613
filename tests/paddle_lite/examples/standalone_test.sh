#!/usr/bin/env bash
# Copies the examples away, builds them against the installed package, and runs them.
# Usage: standalone_test.sh OUR_BUILD FOLDER [CMAKE_OPTION...]
set -euo pipefail
ours=$1 folder=$2

rm -rf "$folder/prefix" "$folder/source"
cmake --install "$ours" --prefix "$folder/prefix" >/dev/null
cp -Rp "$(dirname "$0")/../../../paddle_lite/examples" "$folder/source"
cd "$folder"
cmake -S source -B build --no-warn-unused-cli --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_FLAGS_DEBUG= -DCMAKE_CUDA_FLAGS_DEBUG= -DCMAKE_PREFIX_PATH="$folder/prefix" "${@:3}"
cmake --build build --parallel "$(nproc)"

launcher=() place=cpu
if [[ -x $ours/bin/pl_cuda_sim ]]; then launcher=("$ours/bin/pl_cuda_sim" --) place=cuda:0; fi
for i in {1..50}; do printf '%s\n' "$i,3,above" "-$i,3,below"; done >signs.csv
"${launcher[@]}" build/train_classifier --data=signs.csv --place=$place --steps=30 --save=model |
  tee /dev/stderr | grep -E 'accuracy (9.|100)\.'
"${launcher[@]}" build/stream_layers --model=model --place=$place --limit_mb=16 | grep '^Streamed'
