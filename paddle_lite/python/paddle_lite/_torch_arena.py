"""PyTorch's CUDA allocations in an arena, through torch.cuda.MemPool."""

import contextlib
import ctypes
import functools
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

import torch

from . import _core

LEAST_VERSION = (2, 11)
NO_CACHING = "PYTORCH_NO_CUDA_MEMORY_CACHING"


@functools.cache
def _allocator() -> Any:
    allocator = torch.cuda.memory.CUDAPluggableAllocator(
        _core.__file__, "paddle_lite_torch_alloc", "paddle_lite_torch_free"
    )
    # PyTorch frees segments through it until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(allocator))
    return allocator.allocator()  # type: ignore[no-untyped-call, unused-ignore]


class _Pools:
    """Each `with` has a MemPool of its own. Dropping one frees the segments that hold no tensor, so
    they do not sleep in pinned memory, and lets empty_cache() free the others later. PyTorch does
    not allow that while any thread is inside a pool or a capture, so it waits for those that we can
    see: our own pools, and this thread's capture.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._open = 0
        self._pools: list[Any] = []

    def enter(self, device: torch.device) -> Any:
        with self._lock, torch.cuda.device(device):
            self._pools.append(torch.cuda.MemPool(_allocator()))
            self._open += 1
            return self._pools[-1]

    def leave(self) -> None:
        with self._lock:
            self._open -= 1
            if self._open == 0 and not torch.cuda.is_current_stream_capturing():
                self._pools.clear()


_pools = _Pools()


def _check(arena: _core.Arena) -> None:
    if not isinstance(arena, _core.Arena):
        raise TypeError(f"use_arena takes a paddle_lite.Arena, not {arena!r}.")
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < LEAST_VERSION:
        raise RuntimeError(
            f"use_arena needs PyTorch {LEAST_VERSION[0]}.{LEAST_VERSION[1]} or later, and this "
            f"process has imported {torch.__version__}. Upgrade PyTorch."
        )
    if not arena.place.startswith("cuda:"):
        raise ValueError(
            f"use_arena routes PyTorch's CUDA allocations, but this arena is on {arena.place}."
        )
    if torch.cuda.get_allocator_backend() != "native" or os.environ.get(NO_CACHING, "0") != "0":
        raise RuntimeError(
            "use_arena needs PyTorch's own caching allocator, as no other asks a MemPool for "
            f"memory. Unset {NO_CACHING}, and any backend in PYTORCH_ALLOC_CONF."
        )
    if arena.asleep:
        raise RuntimeError(f"The arena on {arena.place} is asleep. Wake it first.")


@contextlib.contextmanager
def use_arena(arena: _core.Arena) -> Iterator[None]:
    """Puts the CUDA tensors that PyTorch makes on this thread, on the arena's device, in the arena.

    They then sleep and wake with it, and count against the place's limit. PyTorch cannot tell that
    a tensor is asleep, so do not use one then. It needs PyTorch 2.11 or later.
    """
    _check(arena)
    device = torch.device(arena.place)
    with contextlib.ExitStack() as stack:
        stack.callback(_core._set_torch_arena, _core._set_torch_arena(arena))
        pool = _pools.enter(device)
        stack.callback(_pools.leave)
        stack.enter_context(torch.cuda.use_mem_pool(pool, device))
        del pool  # So that leave() drops the last reference.
        try:
            yield
        except torch.OutOfMemoryError as error:
            if refusal := _core._take_torch_refusal():
                error.add_note(f"paddle_lite: {refusal}")
            raise
