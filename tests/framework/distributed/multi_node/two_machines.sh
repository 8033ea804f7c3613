#!/usr/bin/env bash
# Runs a command under Open MPI as two machines, with TCP over loopback between all the ranks, which
# are four unless TEST_RANKS says otherwise. A host name of its own makes a machine. Exits with 77
# where that cannot be set up.
# Usage: two_machines.sh MPIRUN COMMAND...
set -uo pipefail

ranks=${TEST_RANKS:-4}
if [[ $1 == --rank ]]; then
  shift
  on_first=$(((ranks + 1) / 2))
  machine=$((OMPI_COMM_WORLD_RANK / on_first))
  export OMPI_COMM_WORLD_LOCAL_SIZE=$((machine == 0 ? on_first : ranks - on_first))
  export OMPI_COMM_WORLD_LOCAL_RANK=$((OMPI_COMM_WORLD_RANK % on_first))
  ((ranks > 1)) || export FLAGS_collective_backend=mpi
  # A numeric name needs no look-up.
  hostname "127.0.0.$((2 + machine))" && exec "$@"
  exit 1
fi

skip() {
  echo "Skipped: $*"
  exit 77
}

mpirun=$1
shift
[[ $("$mpirun" --version 2>&1) =~ Open\ MPI|OpenRTE ]] || skip "'$mpirun' is not Open MPI's launcher."
as_root=()
((EUID == 0)) || as_root=(unshare --map-root-user)
why=$("${as_root[@]}" unshare --uts hostname 127.0.0.2 2>&1) ||
  skip "a process cannot have a host name of its own here: $why"

export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # Open MPI leaves memory at exit.
exec "${as_root[@]}" "$mpirun" -n "$ranks" --allow-run-as-root --oversubscribe --bind-to none \
  --timeout 240 --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo \
  --mca oob_tcp_if_include lo unshare --uts "$0" --rank "$@" --gtest_brief=1
