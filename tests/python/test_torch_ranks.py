"""Groups beside torch.distributed."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch.distributed as dist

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


def test_a_wait_in_gloo_times_out_and_tells_the_others():
    store, value = dist.HashStore(), pl.zeros(1, place="cpu")
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda rank: GlooEngine(store, [0, 1], rank, 20), [0, 1])
    first._timeout = 0.1
    with pytest.raises(TimeoutError, match="raise the group's timeout"):
        first.all_reduce_sum(value)
    with pytest.raises(RuntimeError):
        second.all_reduce_sum(value)
