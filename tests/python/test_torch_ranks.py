"""Groups beside torch.distributed."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch.distributed as dist
from processes import started
from test_ranks import PRELUDE, join_pytorch

import paddle_lite as pl
from paddle_lite._gloo import GlooEngine


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def test_spawned_ranks_average_their_gradients(tmp_path):
    job = Path(__file__).with_name("spawn_job.py")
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


def test_a_wait_in_gloo_outlasts_a_suspension_and_then_times_out(tmp_path):
    code = """
    world = group_from_torch(timeout=60, backend="callbacks")
    world.barrier()
    world = group_from_torch(timeout=2, backend="callbacks")
    if world.rank == 0:
        print("waiting", flush=True)
    else:
        input()
    print(error_of(world.barrier), flush=True)
    if world.rank == 1:
        input()
    print(error_of(world.barrier), error_of(world.barrier), sep="\\n", flush=True)
    """
    with started(PRELUDE + join_pytorch(tmp_path) + code, 2) as [first, second]:
        assert first.stdout.readline() == "waiting\n"
        time.sleep(0.1)
        os.kill(first.pid, signal.SIGSTOP)
        time.sleep(2.1)
        os.kill(first.pid, signal.SIGCONT)
        time.sleep(0.1)
        print(file=second.stdin, flush=True)
        assert first.stdout.readline() == second.stdout.readline() == "None\n"
        assert [first.stdout.readline().split(":")[0] for _ in range(2)] == ["TimeoutError"] * 2
        assert second.communicate("\n", timeout=60)[0].startswith("TimeoutError: Rank 0")
        assert first.wait(timeout=60) == second.returncode == 0
