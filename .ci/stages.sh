# What .ci/run and .ci/full share. Each stops at the first failure, and prints its stages' times.
# shellcheck shell=bash disable=SC2034

times=()
trap 'printf "\n"; printf "%s\n" "${times[@]}" "$(printf "%5d s  in all" "$SECONDS")"' EXIT

# Usage: stage NAME COMMAND...
stage() {
  local start=$SECONDS status=0 line
  printf '\n==== %s\n' "$1"
  "${@:2}" || status=$?
  printf -v line '%5d s  %s' $((SECONDS - start)) "$1"
  ((status == 0)) || line+=": FAILED"
  times+=("$line")
  echo "==== $line"
  return $status
}

strict=-DCMAKE_COMPILE_WARNING_AS_ERROR=ON
# A missing part is an error, where an ordinary build would leave it out with its tests.
every_part=("$strict" -DPADDLE_LITE_WITH_CUDA=ON -DPADDLE_LITE_WITH_MPI=ON
  -DPADDLE_LITE_REQUIRE_NCCL=ON)
# So is any skip that tests/expected_skips.txt does not list.
export PADDLE_LITE_CHECK_SKIPS=1
