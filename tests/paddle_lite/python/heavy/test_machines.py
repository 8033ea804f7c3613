"""group_from_torch between "machines": ranks with host names of their own, on loopback."""

import signal
import subprocess
import time

import pytest
from processes import run_ranks, started
from test_backend import job
from test_ranks import ANSWER_CTRL_C, COLLECTIVES, PRELUDE, interrupt, join_pytorch
from test_state_ranks import run_job

import paddle_lite as pl

pytestmark = pytest.mark.skipif(
    subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode != 0,
    reason="unshare --uts is forbidden here",
)

# Even ranks are on one machine, and odd ranks on the other.
TWO_MACHINES = """
    import ctypes, os, socket
    CLONE_NEWUTS = 0x04000000
    if ctypes.CDLL(None).unshare(CLONE_NEWUTS) != 0:
        sys.exit("unshare failed")
    socket.sethostname(f"machine{int(os.environ['RANK']) % 2}")
"""
WORLD = """
    world = group_from_torch(timeout=60)
"""


def test_collectives_match_numpy(tmp_path):
    sizes = """
    assert (world.local_rank, world.local_size) == [(0, 2), (0, 1), (1, 2)][world.rank]
    """
    code = PRELUDE + TWO_MACHINES + join_pytorch(tmp_path) + WORLD + sizes + COLLECTIVES
    assert run_ranks(code, 3) == [f"ProcessGroup(rank={i}, size=3) callbacks\n" for i in range(3)]


def test_ctrl_c_ends_a_wait_in_gloo(tmp_path):
    wait = """
    if world.rank == 0:
        print("waiting", flush=True)
        world.all_reduce(np.ones(1))
    input()
    """
    code = PRELUDE + ANSWER_CTRL_C + TWO_MACHINES + join_pytorch(tmp_path) + WORLD + wait
    with started(code, 2) as [first, _]:
        interrupt(first)


def test_ctrl_c_ends_the_wait_for_a_group(tmp_path):
    wait = """
    if rank == 0:
        print("waiting", flush=True)
        group_from_torch()
    input()
    """
    with started(PRELUDE + ANSWER_CTRL_C + join_pytorch(tmp_path) + wait, 2) as [first, _]:
        interrupt(first)


def test_a_wait_outlasts_a_suspension_and_then_times_out(tmp_path):
    code = """
    world.barrier()
    world = group_from_torch(timeout=3)
    if world.rank == 0:
        print("waiting", flush=True)
    else:
        input()
    print(error_of(world.barrier), flush=True)
    if world.rank == 1:
        input()
    print(error_of(world.barrier), error_of(world.barrier), sep="\\n", flush=True)
    """
    code = PRELUDE + TWO_MACHINES + join_pytorch(tmp_path) + WORLD + code
    with started(code, 2) as [first, second]:
        assert first.stdout.readline() == "waiting\n"
        time.sleep(0.1)
        first.send_signal(signal.SIGSTOP)
        time.sleep(3.1)
        first.send_signal(signal.SIGCONT)
        time.sleep(0.2)
        print(file=second.stdin, flush=True)
        assert first.stdout.readline() == second.stdout.readline() == "None\n"
        assert [first.stdout.readline().split(":")[0] for _ in range(2)] == ["TimeoutError"] * 2
        assert second.communicate("\n", timeout=60)[0].startswith(("RuntimeError", "TimeoutError"))
        assert first.wait(timeout=60) == second.returncode == 0


def test_a_state_is_saved_in_the_background_and_an_exit_finishes_it(tmp_path):
    run_job("save_and_resume", tmp_path, 2, TWO_MACHINES)
    run_job("failures", tmp_path, 2, TWO_MACHINES)
    assert pl.CheckpointReader(tmp_path / "state").names == ["last@rank0", "last@rank1"]


@pytest.mark.parametrize(("name", "ranks"), [("calls", 3), ("training", 4), ("unmatched", 2)])
def test_the_backend_spans_them(tmp_path, name, ranks):
    run_ranks(job(name, tmp_path, prelude=TWO_MACHINES, interface="lo"), ranks)
