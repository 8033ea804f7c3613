#!/usr/bin/env bash
# pl_launch, run as a user would. Usage: pl_launch_test.sh PL_LAUNCH
# shellcheck disable=SC2016  # The ranks expand their own variables.
set -u
launch=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 1
failures=0

fail() {
  echo "FAILED at line ${BASH_LINENO[-2]}: $*"
  head -c 1000 out err
  failures=$((failures + 1))
}

# run STATUS ARGUMENTS... leaves the output in the files out and err.
run() {
  timeout -s KILL 30 "$launch" "${@:2}" >out 2>err
  local status=$?
  [[ $status == "$1" ]] || fail "status $status, not $1"
}

has() { grep -qF -- "$2" "$1" || fail "$1 lacks: $2"; }
equal() { [[ $1 == "$2" ]] || fail "'$1' is not '$2'"; }

eventually() {
  for _ in {1..1000}; do
    "$@" && return
    sleep 0.02
  done
  fail "never true: $*"
}

# shellcheck disable=SC2317  # It runs through `eventually`.
gone() { ! grep -qs '^State:.[^Z]' "/proc/$(<"$1")/status"; }

# Arguments.
run 0 --help
has out "pl_launch --nproc=2 --"
run 1 -- true
has err "--nproc is required"
for bad in 0 -1 two 100000; do
  run 1 --nproc=$bad -- true
  has err "from 1 to 1024"
done
run 1 --nproc=1 --grace=nan -- true
has err "--grace must be"
run 1 --nproc=2 --
has err "no command"
run 1 --nproc=2 -- no_such_program
has err "Cannot run 'no_such_program': it is not on PATH"
touch plain
run 1 --nproc=2 -- ./plain
has err "Permission denied"
run 0 --nproc=1 -- printf '%s|' --help --nproc=7 -- 'a b'
equal "$(<out)" "[rank 0] --help|--nproc=7|--|a b|"

# Variables and stdin.
RANK=9 run 0 --nproc=2 -- sh -c 'echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE \
  $MASTER_ADDR $((MASTER_PORT > 0)) $TORCHELASTIC_RESTART_COUNT "$(cat)"' <<<input
equal "$(sort out)" $'[rank 0] 0 2 0 2 127.0.0.1 1 0 input\n[rank 1] 1 2 1 2 127.0.0.1 1 0 '
for _ in 1 2; do
  run 0 --nproc=2 -- printenv TORCHELASTIC_RUN_ID
  cut -d' ' -f3 out >>ids
done
equal "$(uniq -c ids | awk '{printf $1}')" 22
FLAGS_paddle_num_threads=7 FLAGS_gpu_memory_limit_mb=9 \
  run 0 --nproc=1 --paddle_num_threads=3 --init_allocated_mem -- env
equal "$(grep -o 'FLAGS_.*' out | sort | xargs)" \
  "FLAGS_gpu_memory_limit_mb=9 FLAGS_init_allocated_mem=true FLAGS_paddle_num_threads=3"

# Output: many lines, a long one, and last ones without a newline.
run 0 --nproc=3 -- sh -c 'seq 20000; head -c 300000 /dev/zero | tr "\0" $RANK; printf last >&2'
for rank in 0 1 2; do
  equal "$(sed -n "s/^\[rank $rank\] //p" out | cksum)" \
    "$({ seq 20000; head -c 300000 /dev/zero | tr '\0' $rank; echo; } | cksum)"
done
equal "$(sort err | xargs)" "[rank 0] last [rank 1] last [rank 2] last"
run 0 --nproc=1 -- sh -c 'sleep 300 & echo $! >worker; printf unfinished'
equal "$(<out)" "[rank 0] unfinished"
eventually gone worker
timeout 30 "$launch" --nproc=2 -- yes 2>err | head -1 >out
has err "Broken pipe"

# Failure: rank 2 fails, rank 1 reports it, rank 0 needs SIGTERM and rank 3 SIGKILL.
run 1 --nproc=4 --grace=1 --json -- sh -c 'case $RANK in
  0) exec sleep 300 ;;
  1) until [ -s two ] && ! kill -0 $(cat two); do sleep 0.01; done; echo noticed; exit 4 ;;
  2) until [ -e three ]; do sleep 0.01; done; echo $$ >two; exit 3 ;;
  3) trap "" TERM; touch three; exec sleep 300 ;;
  esac'
has err "[rank 1] noticed"
has err "pl_launch: Rank 2 failed first, with exit code 3."
has err "Rank 1 then failed with exit code 4."
has err "Rank 0 was stopped, and ended with signal 15"
has err "Rank 3 was stopped, and ended with signal 9"
tr -d ' \n' <out | sed 's/"pid":[0-9]*,//g' >report
has report '{"first_failed":2,"ranks":[{"rank":0,"exit_code":null,"signal":15,"stopped":true},'
has report '{"rank":2,"exit_code":3,"signal":null,"stopped":false}'

# Signals reach a rank even if it has left the process group.
"$launch" --nproc=2 -- setsid sh -c 'trap "touch usr$RANK" USR1; trap "echo saved; exit 5" TERM
  touch ready$RANK; for i in $(seq 600); do sleep 0.05; done' >out 2>err &
eventually test -e ready0 -a -e ready1
kill -USR1 $!
eventually test -e usr0 -a -e usr1
kill -TERM $!
wait $!
equal $? 1
has out "[rank 1] saved"
has err "Passed on signal 15"

# The grace does not run while the job is suspended.
"$launch" --nproc=1 --grace=1 -- sh -c 'trap "touch saving" TERM; touch started
  until [ -e resumed ]; do sleep 0.01; done; sleep 0.1; echo saved' >out 2>err &
eventually test -e started
kill -TERM $!
eventually test -e saving
kill -TSTP $!
sleep 1.1
touch resumed
kill -CONT $!
wait $!
has out "[rank 0] saved"

# Killing the launcher ends the ranks and their children.
"$launch" --nproc=2 -- sh -c 'echo $$ >rank$RANK; sleep 60 & echo $! >child$RANK; wait' >out 2>err &
eventually test -s child0 -a -s child1
kill -KILL $!
for process in rank0 rank1 child0 child1; do eventually gone $process; done

exit $((failures > 0))
