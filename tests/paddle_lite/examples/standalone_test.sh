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

# A Llama of one layer whose weights are all zero, so that the first token wins every tie.
mkdir -p zeros
echo '{"model_type": "llama", "vocab_size": 2, "hidden_size": 2, "intermediate_size": 2,
  "num_hidden_layers": 1, "num_attention_heads": 1}' >zeros/config.json
header='' end=0
for module in lm_head model.{embed_tokens,norm} model.layers.0.{input,post_attention}_layernorm \
  model.layers.0.{self_attn.{q,k,v,o},mlp.{gate,up,down}}_proj; do
  shape=2,2 bytes=16
  if [[ $module == *norm ]]; then shape=2 bytes=8; fi
  header+=",\"$module.weight\":{\"dtype\":\"F32\",\"shape\":[$shape],"
  header+="\"data_offsets\":[$end,$((end + bytes))]}"
  end=$((end + bytes))
done
{
  printf '\0\10\0\0\0\0\0\0%-2048s' "{${header#,}}" # The header's length, and the header.
  head -c $end /dev/zero
} >zeros/model.safetensors
"${launcher[@]}" build/llama --model=zeros --place=$place --prompt=1 --new_tokens=2 | grep -x '0 0'
