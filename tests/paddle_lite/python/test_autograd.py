"""Autograd notices our writes to what it has saved, as it does PyTorch's own."""

import gc

import numpy as np
import pytest
import torch

import paddle_lite as pl

WORLD = pl.ProcessGroup.from_environment()
FIVES = np.full(4, 5, dtype=np.float32)

WRITES = {
    "copy": lambda x: pl.from_dlpack(x).copy_(FIVES),
    "fill of a view": lambda x: pl.from_dlpack(x)[1:].fill_(5),
    "clip": lambda x: pl.clip_by_global_norm([x], 1, "cpu"),
    "clip of a replica": lambda x: pl.clip_by_global_norm([], 1, "cpu", replicated=[x]),
    "all_reduce": lambda x: WORLD.all_reduce(x),
    "reduce": lambda x: WORLD.reduce(x, root=0),
    "all_gather": lambda x: WORLD.all_gather(x, FIVES),
    "reduce_scatter": lambda x: WORLD.reduce_scatter(x, FIVES),
}


def direct():
    theirs = torch.full((4,), 2.0)
    return theirs, theirs


def parameter():
    theirs = torch.nn.Parameter(torch.full((4,), 2.0))
    return theirs, theirs


def imported():
    theirs = torch.full((4,), 2.0)
    return theirs, pl.from_dlpack(theirs)


def exported():
    ours = pl.full(4, 2, place="cpu")
    return torch.from_dlpack(ours), ours


def exported_as_a_capsule():
    ours = pl.full(4, 2, place="pinned").host_view()
    return torch.from_dlpack(ours.__dlpack__()), ours


def exported_into_a_parameter():
    ours = pl.full(4, 2, place="cpu")
    return torch.nn.Parameter(torch.from_dlpack(ours)), ours


def imported_and_passed_through_numpy():
    theirs = torch.full((4,), 2.0)
    return theirs, np.from_dlpack(pl.from_dlpack(theirs))


SHARINGS = [
    direct,
    parameter,
    imported,
    exported,
    exported_as_a_capsule,
    exported_into_a_parameter,
    imported_and_passed_through_numpy,
]


def gradient_after(saved, action):
    weight = torch.ones(saved.shape, requires_grad=True)
    loss = (weight * saved).sum()
    action()
    loss.backward()
    return weight.grad.tolist()


@pytest.mark.parametrize("share", SHARINGS)
@pytest.mark.parametrize("write", WRITES)
def test_backward_raises_after_a_write(share, write):
    theirs, operand = share()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        gradient_after(theirs, lambda: WRITES[write](operand))
    assert gradient_after(theirs, lambda: None) == theirs.tolist()


@pytest.mark.parametrize("share", SHARINGS)
def test_reads_and_refused_writes_leave_backward_working(share):
    theirs, operand = share()

    def read():
        pl.global_norm([operand], "cpu")
        pl.empty(4, place="cpu").copy_(operand)
        WORLD.broadcast(operand, root=0)
        WORLD.all_gather(FIVES.copy(), operand)
        with pytest.raises(ValueError, match="shape"):
            pl.from_dlpack(operand).copy_(np.ones(3))
        with pytest.raises(OverflowError):
            pl.from_dlpack(operand).fill_(1e300)
        with pytest.raises(ValueError, match="max_norm"):
            pl.clip_by_global_norm([operand], -1, "cpu")

    assert gradient_after(theirs, read) == [2] * 4


def test_a_write_counts_only_for_the_memory_that_it_touches():
    flat = pl.full(1000, 2, place="cpu")
    ranges = [(0, 1000), (0, 1), (1, 4), (4, 500), (500, 501), (499, 990), (990, 1000)]
    parts = [torch.from_dlpack(flat[begin:end]) for begin, end in ranges]
    for first, last in [*ranges, (3, 5), (989, 990), (7, 7)]:
        before = [part._version for part in parts]
        flat[first:last].fill_(3)
        changed = [part._version > old for part, old in zip(parts, before, strict=True)]
        assert changed == [max(first, begin) < min(last, end) for begin, end in ranges]


def test_inference_mode_neither_fails_nor_hides_a_write():
    for share in SHARINGS:
        theirs, operand = share()
        before = theirs._version
        with torch.inference_mode():
            WORLD.all_reduce(operand)
            WORLD.all_reduce(share()[1])
        assert theirs._version > before


def test_watching_an_export_does_not_keep_it_alive():
    gc.collect()
    before = pl.memory_stats("cpu").allocated
    theirs, ours = exported()
    del theirs
    offloader = pl.Offloader()
    offloader.add("all", ours)
    offloader.offload("all", "pinned")
    assert pl.memory_stats("cpu").allocated == before


def test_interleaved_views_are_each_told_once():
    matrix = torch.ones(2, 200)
    columns = [pl.from_dlpack(column) for column in matrix.unbind(1)]
    pl.clip_by_global_norm(columns, 1, "cpu")
    assert 0 < matrix._version <= len(columns)


def test_an_export_serves_inside_a_function_transform():
    threes = pl.full(4, 3, place="cpu")
    gradient = torch.func.grad(lambda x: (x * torch.from_dlpack(threes)).sum())(torch.ones(4))
    assert gradient.tolist() == [3] * 4


def test_pytorchs_write_to_a_read_only_kind_survives_an_offload():
    weight = pl.full(2, 1, place="cpu")
    offloader = pl.Offloader()
    offloader.add("weights", weight, read_only=True)
    for expected in (2, 3, 4):
        torch.from_dlpack(weight).add_(1)
        offloader.offload("weights", "pinned")
        offloader.reload("weights")
        assert weight.tolist() == [expected] * 2
