"""Groups beside torch.distributed."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch.distributed as dist
from processes import run

import paddle_lite as pl
from paddle_lite._gloo import GlooEngine


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def test_spawned_ranks_average_their_gradients(tmp_path):
    job = Path(__file__).with_name("spawn_job.py")
    subprocess.run([sys.executable, job, tmp_path / "store"], check=True, timeout=240)


@pytest.mark.parametrize(
    ("variables", "start"),
    [
        # As under torchrun --nproc-per-node=1.
        (
            {"RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "outer"},
            "mp.start_processes(main, nprocs=2, start_method='fork')",
        ),
        (
            {"MASTER_ADDR": "localhost", "MASTER_PORT": "29500"},
            "child = mp.get_context('fork').Process(target=main, args=(0,))\n"
            "child.start(); child.join(); assert child.exitcode == 0",
        ),
    ],
)
def test_a_child_that_may_be_one_of_several_ranks_is_no_group_of_one(variables, start):
    code = f"""
import pytest, torch.multiprocessing as mp, paddle_lite as pl
def main(rank):
    with pytest.raises(RuntimeError, match="init_process_group"):
        pl.ProcessGroup.from_environment()
{start}
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, check=True, timeout=99)


def test_the_hook_refuses_a_group_of_other_ranks(tmp_path):
    job = Path(__file__).with_name("grid_job.py")
    subprocess.run([sys.executable, job, tmp_path / "store"], check=True, timeout=240)


@pytest.mark.parametrize("survivor", [0, 1])
def test_ranks_meet_in_a_store_that_an_earlier_attempt_has_used(survivor):
    store = dist.HashStore()

    def total(rank):
        value = pl.full(1, rank + 1, place="cpu")
        GlooEngine(store, [0, 1], rank, timeout=20).all_reduce_sum(value)
        return value.item()

    for _ in range(2):
        with pytest.raises((TimeoutError, RuntimeError)) as caught:
            GlooEngine(store, [0, 1], survivor, timeout=0.02)
        with ThreadPoolExecutor() as threads:
            assert list(threads.map(total, [0, 1])) == [3, 3]
        assert caught.type is TimeoutError and f"Rank {1 - survivor}" in str(caught.value)


def test_a_wait_in_gloo_times_out_and_tells_the_others():
    store, value = dist.HashStore(), pl.zeros(1, place="cpu")
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda rank: GlooEngine(store, [0, 1], rank, 20), [0, 1])
    first._timeout = 0.1
    with pytest.raises(TimeoutError, match="raise the group's timeout"):
        first.all_reduce_sum(value)
    with pytest.raises(RuntimeError):
        second.all_reduce_sum(value)


def test_gloos_threads_never_free_a_tensor():
    """They would need the GIL for it, and asking for that while Python exits is an abort."""
    code = """
    import os, threading, weakref, torch, torch.distributed as dist, paddle_lite as pl
    from paddle_lite import _gloo
    freed_by = []
    def watched(tensor):
        weakref.finalize(tensor, lambda: freed_by.append(threading.get_native_id()))
        return tensor
    torch.Tensor.clone = lambda tensor, clone=torch.Tensor.clone: watched(clone(tensor))
    _gloo.from_dlpack = lambda tensor: watched(torch.from_dlpack(tensor))

    # On one core, and with the least priority, Gloo's threads stop as soon as they wake the caller.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    older = set(os.listdir("/proc/self/task"))
    engine = _gloo.GlooEngine(dist.HashStore(), [0], 0, timeout=60)
    for thread in set(os.listdir("/proc/self/task")) - older:
        os.setpriority(os.PRIO_PROCESS, int(thread), 19)

    mine, everyone = pl.zeros((2, 1), dtype="uint8", place="cpu")
    for _ in range(25):
        engine.all_gather(everyone, mine)
        engine.all_reduce_sum(mine)
    kept = 75 - len(freed_by)
    del engine
    print(kept, freed_by.count(os.getpid()))
    """
    assert run(code) == "1 75\n"
