#!/usr/bin/env bash
# Jobs under MPICH's own launcher, on loopback. Exits with 77 where that is not installed.
# Usage: mpich_test.sh MPI_TEST
set -uo pipefail

# A wrapper that stays the rank's parent. Rank 1 starts once rank 0 of both jobs is waiting for it.
if [[ $1 == --rank ]]; then
  if ((PMI_RANK == 0)); then
    touch "$2/$PADDLE_LITE_TEST_ADDEND"
  else
    until [[ -e $2/1 && -e $2/100 ]]; do sleep 0.01; done
    sleep 0.2
  fi
  "${@:3}"
  exit
fi

if ! command -v mpiexec.hydra >/dev/null; then
  echo "Skipped: there is no mpiexec.hydra. tools/setup.sh installs it."
  exit 77
fi
mpiexec=(timeout 120 mpiexec.hydra -launcher fork -iface lo -n 2)
program=("$1" --gtest_brief=1)
sum=--gtest_filter=UnderMpich.TwoRanksSumTheirJobsNumber
started=$(mktemp -d)
trap 'rm -rf "$started"' EXIT
status=0
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # Open MPI leaves memory at exit.

PADDLE_LITE_TEST_ADDEND=1 "${mpiexec[@]}" "${program[@]}" $sum || status=1

PADDLE_LITE_TEST_ADDEND=1 "${mpiexec[@]}" "$0" --rank "$started" "${program[@]}" $sum &
PADDLE_LITE_TEST_ADDEND=100 "${mpiexec[@]}" "$0" --rank "$started" "${program[@]}" $sum || status=1
wait $! || status=1

if ldd "$1" | grep -q libopen-pal; then
  export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self OMPI_MCA_oob_tcp_if_include=lo
  # Two worlds of one that start together race to make Open MPI's session folder.
  # shellcheck disable=SC2016  # The rank expands it.
  TMPDIR=$started "${mpiexec[@]}" bash -c 'TMPDIR=$(mktemp -d) exec "$@"' - "${program[@]}" \
    --gtest_filter=UnderMpich.OpenMpisWorldsOfOneAreRefused || status=1
fi
exit $status
