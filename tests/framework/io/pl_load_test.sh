#!/usr/bin/env bash
# Runs pl_load as a user would. Usage: pl_load_test.sh PL_LOAD
set -euo pipefail
pl_load=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect STATUS PATTERN ARGUMENTS...: the report, or else the error, matches the pattern.
expect() {
  local wanted=$1 pattern=$2 status=0 stream=out
  shift 2
  "$pl_load" "$@" >out 2>err || status=$?
  if ((wanted != 0)); then stream=err; fi
  if ((status == wanted)) && [[ $(<$stream) =~ $pattern ]]; then return; fi
  echo "pl_load $*: wanted status $wanted and /$pattern/, got $status and:" >&2
  cat out err >&2
  exit 1
}

# Laid out as --save would.
header='{"__metadata__":{"format":"pt"},"w":{"dtype":"F32","shape":[512,1024],'
header+='"data_offsets":[0,2097152]},"b":{"dtype":"U8","shape":[0],'
header+='"data_offsets":[2097152,2097152]}}'
length=$(((${#header} + 7) / 8 * 8))
mkdir model
{
  printf '%b\0\0\0\0\0\0\0%-*s' "\\x$(printf %x "$length")" "$length" "$header"
  head -c 2097152 <(seq 400000)
} >original
cp original model/model.safetensors

places=(cpu pinned)
if [[ -n ${PADDLE_LITE_EXPECT_SIM-} ]]; then
  places=(cuda:1)
  expect 0 'this is the simulator.*Peak pinned +1 MiB' --model=model --place=cuda:0 \
    --cuda_pinned_memory_limit_mb=1
  expect 0 '"simulated": true' --model=model --place=cuda:0 --json
else
  expect 0 '"simulated": false' --model=model --place=cpu --json
  [[ -z ${PADDLE_LITE_EXPECT_GPU-} ]] || places+=(cuda:0)
fi
for place in "${places[@]}"; do
  expect 0 "Loaded 2 tensors, 2 MiB, onto $place in .*GB/s.*Peak RSS.*Verified.*Saved" \
    --model=model --place="$place" --verify --save=model/model.safetensors
  cmp original model/model.safetensors
  expect 0 '^\{.*"tensors": 2,.*"bytes": 2097152,.*"peak_rss": [1-9].*"verified": true.*\}$' \
    --model=model --place="$place" --verify --json
  expect 0 '"bytes": 1048576,.*"verified": true.*"dtype": "bfloat16"' \
    --model=model --place="$place" --dtype=bf16 --verify --json --save=narrow
  expect 0 '4 MiB.*floating tensors to float64.*Verified' \
    --model=narrow --place="$place" --dtype=float64 --verify
done

header='{"a.weight":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]},'
header+='"a.weight_scale":{"dtype":"F32","shape":[],"data_offsets":[2,6]}}'
printf '%b\0\0\0\0\0\0\0%s123456' "\\x$(printf %x ${#header})" "$header" >scaled
expect 0 '6 B.*Not cast +2 quantised.*Verified' --model=scaled --place=cpu --dtype=bf16 --verify

expect 0 '^a.weight +float8_e4m3fn \[2\].a.weight_scale +float32 \[\].2 tensors, 6 B$' \
  --model=scaled --list
expect 0 '"name": "b",.*"dtype": "uint8",.*"shape": \[' --model=model --list --json
expect 1 'takes no --dtype' --model=model --list --verify

# A column-major array, as a variant.
header="{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }"
mkdir arrays
printf '\x93NUMPY\1\0%b\0%sadbecf' "\\x$(printf %x ${#header})" "$header" >arrays/x.int8.npy
cp original arrays/x.safetensors
expect 0 '1 tensor, 6 B.*Verified' --model=arrays --variant=int8 --place="${places[0]}" --verify \
  --save=converted
[[ $(tail -c 6 converted) == abcdef ]]

expect 0 '--verify' --help
expect 1 '--model is required' --place=cpu
expect 1 '--place is required' --model=model
expect 1 "'tpu'" --model=model --place=tpu
expect 1 'as int8.*floating dtype' --model=model --place=cpu --dtype=int8
expect 1 "'float7'" --model=model --place=cpu --dtype=float7
expect 1 'cuda:63' --model=model --place=cuda:63
expect 1 '2 MiB of tensors.*cuda_pinned_memory_limit_mb=1' --model=model --place=pinned \
  --cuda_pinned_memory_limit_mb=1
expect 1 "Cannot save 'absent/x'" --model=absent --place=cpu --save=absent/x
head -c 1000 original >short
expect 1 'truncated' --model=short --place=cpu --save=saved
test ! -e saved
(
  ulimit -f 100
  expect 1 'Cannot save.*ulimit -f. allows 102400 bytes' --model=model --place=cpu \
    --save=model/model.safetensors
  status=0
  "$pl_load" --model=model --place=cpu >>original 2>err || status=$?
  [[ $status == 1 && $(<err) =~ 'Cannot write the report'.*'ulimit -f' ]] || exit 1
)
cmp original model/model.safetensors
test "$(ls -A model)" = model.safetensors
