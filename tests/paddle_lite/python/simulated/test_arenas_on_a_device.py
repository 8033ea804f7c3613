"""Arenas on a simulated device, and the two C functions that PyTorch's MemPool calls."""

import ctypes as c
import threading

import pytest

import paddle_lite as pl

GPU = "cuda:0"
MIB = 1 << 20

cuda = c.CDLL("libcudart.so.13")
assert hasattr(cuda, "cudaSimControls"), "Run these tests with pl_cuda_sim."

# As torch/csrc/cuda/CUDAPluggableAllocator.h declares them.
extension = c.CDLL(pl._core.__file__)
allocate = c.CFUNCTYPE(c.c_void_p, c.c_size_t, c.c_int, c.c_void_p)(
    ("paddle_lite_torch_alloc", extension)
)
free = c.CFUNCTYPE(None, c.c_void_p, c.c_size_t, c.c_int, c.c_void_p)(
    ("paddle_lite_torch_free", extension)
)


def call(name, *arguments):
    assert getattr(cuda, name)(*map(c.c_size_t, arguments)) == 0, name


def new_stream():
    stream = c.c_size_t()
    call("cudaStreamCreateWithFlags", c.addressof(stream), 1)
    return stream.value


def read(address, stream):
    value = c.c_uint8()
    call("cudaMemcpyAsync", c.addressof(value), address, 1, 2, stream)
    call("cudaStreamSynchronize", stream)
    return value.value


@pytest.fixture
def arena():
    """PyTorch's segments go into it."""
    arena = pl.Arena(GPU)
    pl._core._set_torch_arena(arena)
    yield arena
    pl._core._set_torch_arena(None)


def test_tensors_keep_their_values_and_addresses():
    with pl.Arena(GPU) as weights:
        tensor = pl.full(4 * MIB, 3, dtype="uint8", place=GPU)
    address, held = tensor.data_ptr(), pl.memory_stats(GPU).reserved
    weights.sleep()
    assert pl.memory_stats(GPU).reserved == held - 4 * MIB
    weights.wake()
    assert (tensor.data_ptr(), tensor[-1].item()) == (address, 3)


def test_a_segment_sleeps_with_the_work_that_was_queued_on_it(arena):
    stream, before = new_stream(), pl.memory_stats(GPU).allocated
    segment = allocate(4 * MIB, 0, stream)
    assert pl.memory_stats(GPU).allocated == before + 4 * MIB
    call("cudaMemsetAsync", segment, 9, 4 * MIB, stream)
    arena.sleep()
    assert pl.memory_stats(GPU).allocated == before
    assert allocate(2 * MIB, 0, stream) is None
    assert "is asleep" in pl._core._take_torch_refusal()
    arena.wake()
    assert read(segment + 4 * MIB - 1, stream) == 9
    free(segment, 4 * MIB, 0, stream)
    assert pl.memory_stats(GPU).allocated == before


def test_a_freed_segment_does_not_race_with_its_next_owner(arena):
    first, second = new_stream(), new_stream()
    segment = allocate(2 * MIB, 0, first)
    call("cudaMemsetAsync", segment, 1, 2 * MIB, first)
    free(segment, 2 * MIB, 0, first)
    assert allocate(2 * MIB, 0, second) == segment
    call("cudaMemsetAsync", segment, 2, 2 * MIB, second)
    assert read(segment, second) == 2
    free(segment, 2 * MIB, 0, second)


def test_a_refused_segment_is_null_and_the_reason_is_kept(arena):
    assert allocate(1 << 40, 0, None) is None
    assert "more than the whole limit" in pl._core._take_torch_refusal()
    assert allocate(2 * MIB, 1, None) is None
    assert "not inside use_arena for cuda:1" in pl._core._take_torch_refusal()
    elsewhere = []
    thread = threading.Thread(target=lambda: elsewhere.append(allocate(2 * MIB, 0, None)))
    thread.start()
    thread.join()
    assert elsewhere == [None]
