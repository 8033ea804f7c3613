"""Arenas on the CPU. simulated/test_arenas_on_a_device.py has the device's."""

import threading

import numpy as np
import pytest
import torch

import paddle_lite as pl
from paddle_lite.torch import use_arena

MIB = 1 << 20


def test_discarded_tensors_give_their_memory_back_and_return_as_zeros():
    with pl.Arena("cpu") as arena:
        inside = pl.full(16 * MIB, 7, dtype="uint8", place="cpu")
    outside = pl.full(4, 7, dtype="uint8", place="cpu")
    address, held = inside.data_ptr(), pl.memory_stats("cpu").reserved

    arena.sleep(discard=True)
    assert (arena.asleep, arena.place, repr(arena)) == (True, "cpu", "Arena('cpu', asleep)")
    assert pl.memory_stats("cpu").reserved <= held - 16 * MIB
    assert outside[0].item() == 7
    for call in (inside.clone, inside.data_ptr, lambda: np.from_dlpack(inside)):
        with pytest.raises((RuntimeError, BufferError), match="is asleep"):
            call()

    arena.wake()
    assert inside.data_ptr() == address
    assert not np.from_dlpack(inside).any()


def test_a_use_is_one_threads_and_the_innermost_wins():
    outer, inner, made = pl.Arena("cpu"), pl.Arena("cpu"), {}

    def make(name):
        made[name] = pl.full(4, 1, place="cpu")

    with outer:
        with inner:
            make("inner")
            thread = threading.Thread(target=make, args=["other"])
            thread.start()
            thread.join()
        make("outer")
    make("after")
    outer.sleep(discard=True)
    outer.wake()
    values = {name: tensor[0].item() for name, tensor in made.items()}
    assert values == {"inner": 1, "other": 1, "outer": 0, "after": 1}


def test_refusals_name_their_cause():
    with pytest.raises(NotImplementedError, match="without virtual memory"):
        pl.Arena("pinned").sleep(discard=True)
    arena = pl.Arena("cpu")
    arena.sleep()
    with arena, pytest.raises(RuntimeError, match="is asleep"):
        pl.empty(1, place="cpu")


def test_use_arena_refuses_what_it_cannot_route(monkeypatch):
    with pytest.raises(TypeError, match=r"takes a paddle_lite\.Arena"), use_arena("cuda:0"):
        pass
    with pytest.raises(ValueError, match="this arena is on cpu"), use_arena(pl.Arena("cpu")):
        pass
    monkeypatch.setattr(torch, "__version__", "2.9.1+cu128")
    with pytest.raises(RuntimeError, match=r"needs PyTorch 2\.11"), use_arena(pl.Arena("cpu")):
        pass
