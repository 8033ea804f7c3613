import gc
import sys
import weakref

import numpy as np
import pytest
import torch
from processes import run
from producer import Producer, inside
from tensors import DTYPES

import paddle_lite as pl

V1 = (1, 0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("max_version", [None, V1])
def test_each_dtype_is_shared_with_pytorch(dtype, max_version):
    theirs = torch.ones(2, 3, dtype=getattr(torch, dtype)).T
    ours = pl.from_dlpack(theirs.__dlpack__(max_version=max_version))
    assert (ours.dtype, ours.strides, ours.tolist()) == (dtype, (1, 3), [[1, 1]] * 3)
    back = torch.from_dlpack(ours.__dlpack__(max_version=max_version))
    assert (back.dtype, back.stride(), back.data_ptr()) == (theirs.dtype, (1, 3), theirs.data_ptr())


def test_the_capsule_follows_max_version():
    tensor = pl.zeros(1, place="cpu")
    assert '"dltensor"' in repr(tensor.__dlpack__())
    assert '"dltensor"' in repr(tensor.__dlpack__(max_version=(0, 8)))
    assert inside(tensor.__dlpack__(max_version=(7, 0))).major == 1


def test_memory_lives_until_its_last_user_lets_go():
    gc.collect()
    before = pl.memory_stats("pinned").allocated
    tensor = pl.full(1000, 3, place="pinned")
    users = [np.from_dlpack(tensor), torch.from_dlpack(tensor), tensor.__dlpack__(max_version=V1)]
    users.append(tensor.__dlpack__())
    del tensor
    while users:
        assert pl.memory_stats("pinned").allocated >= before + 4000
        users.pop()
    assert pl.memory_stats("pinned").allocated == before

    array = np.ones(3)
    alive = weakref.ref(array)
    view = pl.from_dlpack(array)[1:]
    del array
    assert alive() is not None
    del view
    assert alive() is None


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_long_chain_of_round_trips_is_freed(framework):
    code = f"""
    import {framework} as framework, paddle_lite as pl
    tensor = pl.zeros(2, place="cpu")
    for _ in range(20_000):
        tensor = pl.from_dlpack(framework.from_dlpack(tensor))
    del tensor
    print(pl.memory_stats("cpu").allocated)
    """
    assert run(code) == "0\n"


def test_a_call_keeps_no_operand():
    array = np.ones(2)
    count = sys.getrefcount(array)
    pl.global_norm([array], "cpu")
    with pytest.raises(TypeError):
        pl.global_norm([array, "no tensor"], "cpu")
    assert sys.getrefcount(array) == count


def test_pinned_memory_reaches_consumers_that_know_only_the_cpu():
    tensor = pl.pin_empty(3)
    assert tensor.__dlpack_device__() == (3, 0)
    assert torch.from_dlpack(tensor).data_ptr() == tensor.data_ptr()
    assert np.from_dlpack(tensor, device="cpu", copy=False).ctypes.data == tensor.data_ptr()
    back = pl.from_dlpack(tensor.__dlpack__(dl_device=(3, 0), copy=False))
    assert (back.place, back.data_ptr()) == ("pinned", tensor.data_ptr())


def test_copies_follow_the_array_api():
    tensor = pl.full(3, 2, place="cpu")
    for keywords, copied in [
        ({}, False),
        ({"copy": False}, False),
        ({"copy": True}, True),
        ({"dl_device": (3, 0)}, True),
    ]:
        managed = inside(tensor.__dlpack__(max_version=V1, **keywords))
        assert managed.flags == 2 * copied
        assert (managed.tensor.data != tensor.data_ptr()) == copied
        assert pl.from_dlpack(managed.capsule).tolist() == [2, 2, 2]
    with pytest.raises(BufferError, match="copy=False"):
        tensor.__dlpack__(dl_device=(3, 0), copy=False)
    with pytest.raises(BufferError, match="device type 10"):
        tensor.__dlpack__(dl_device=(10, 0))
    with pytest.raises(ValueError, match="stream=None"):
        tensor.__dlpack__(stream=1)


def test_read_only_memory_is_never_written():
    array = np.ones(2, dtype=np.float32)
    array.flags.writeable = False
    tensor = pl.from_dlpack(array)
    assert tensor.read_only and not np.from_dlpack(tensor).flags.writeable
    world = pl.ProcessGroup.from_environment()
    for write in (
        lambda: tensor[:1].fill_(0),
        lambda: pl.clip_by_global_norm([array], 0.1, "cpu"),
        lambda: world.all_gather(array, np.zeros(2, dtype=np.float32)),
    ):
        with pytest.raises(RuntimeError, match="read-only"):
            write()
    world.broadcast(array, root=0)
    assert array.tolist() == [1, 1]
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    assert not pl.from_dlpack(tensor.__dlpack__(copy=True)).read_only


class Wrapper:
    """A producer from before DLPack 1.0, with autograd and no C interface."""

    def __init__(self, tensor):
        self.tensor = tensor
        self.requires_grad = tensor.requires_grad

    def detach(self):
        return Wrapper(self.tensor.detach())

    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Wrapper])
def test_a_parameter_serves_as_a_tensor(wrap):
    parameter = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
    assert pl.global_norm(wrap(parameter), "cpu").item() == 5
    pl.from_dlpack(wrap(parameter)).fill_(1)
    assert parameter.tolist() == [1, 1] and parameter.requires_grad


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_view_keeps_the_storage_that_a_parameter_gives_up(requires_grad):
    gc.collect()
    before = pl.memory_stats("cpu").allocated
    parameter = torch.nn.Parameter(torch.empty(0), requires_grad)
    parameter.data = torch.from_dlpack(pl.full(1024, 3, place="cpu"))
    view = pl.from_dlpack(parameter)
    parameter.data = parameter.data.bfloat16()
    assert pl.memory_stats("cpu").allocated == before + 4096
    assert view.tolist() == [3] * 1024
    del view
    assert pl.memory_stats("cpu").allocated == before


@pytest.mark.parametrize(
    "move",
    [
        torch.Tensor.share_memory_,
        lambda x: x.resize_(4096),
        lambda x: x.untyped_storage().resize_(0),
    ],
)
def test_a_view_of_memory_that_pytorch_has_freed_is_refused(move):
    theirs = torch.ones(8)
    view = pl.from_dlpack(theirs)[2:]
    move(theirs)
    for use in (view.tolist, view.__dlpack__, lambda: view.host_view().clone()):
        with pytest.raises(BufferError, match="from_dlpack again"):
            use()


def test_offsets_and_null_pointers():
    values = np.arange(8, dtype=np.float32)
    for producer, expected in [
        (Producer(values.ctypes.data, (2, 3), byte_offset=8), [[2, 3, 4], [5, 6, 7]]),
        (Producer(None, (2, 0)), [[], []]),
    ]:
        assert pl.from_dlpack(producer).tolist() == expected
        assert (producer.deleted, producer.streams) == (1, [None])
    assert np.from_dlpack(pl.empty((0, 2), place="cpu")).shape == (0, 2)


def test_a_deleter_in_python_runs_while_an_exception_is_in_flight():
    values = np.ones(2, dtype=np.float32)
    producer = Producer(values.ctypes.data, (2,))
    with pytest.raises(IndexError):
        pl.from_dlpack(producer)[5]
    assert producer.deleted == 1


def test_what_cannot_be_viewed_is_refused_and_left_whole():
    halves = torch.ones(2, dtype=torch.float16).view(torch.complex32)
    capsule = halves.__dlpack__()
    with pytest.raises(BufferError, match="complex32"):
        pl.from_dlpack(capsule)
    assert torch.from_dlpack(capsule).item() == 1 + 1j
    with pytest.raises(ValueError, match="only once"):
        pl.from_dlpack(capsule)
    with pytest.raises(BufferError, match="complex32"):
        pl.from_dlpack(halves)
    with pytest.raises(BufferError, match="layout"):
        pl.from_dlpack(torch.ones(1).to_sparse())
    with pytest.raises((BufferError, ValueError), match="meta"):
        pl.from_dlpack(torch.ones(1, device="meta"))


def test_a_tensor_whose_elements_are_not_at_its_address_is_refused():
    negated = torch.tensor([1 + 2j]).conj().imag
    with pytest.raises(BufferError, match="resolve_neg"):
        pl.from_dlpack(negated)
    assert pl.from_dlpack(negated.resolve_neg()).item() == -2
    conjugate = torch.tensor([1 + 2j]).conj()
    with pytest.raises(BufferError, match="resolve_conj"):
        pl.from_dlpack(conjugate)
    with pytest.raises(BufferError, match="resolve_conj"):
        pl.zeros(1, dtype="complex64", place="cpu").copy_(conjugate)
    assert pl.from_dlpack(conjugate.resolve_conj()).item() == 1 - 2j
    flat = torch.ones(8)
    views = [flat, flat[4:], flat.view(torch.complex128)[1:]]
    empty = flat[4:4]
    flat.untyped_storage().resize_(0)  # As FSDP frees its parameters.
    for view in views:
        with pytest.raises(BufferError, match="no memory of its own"):
            pl.from_dlpack(view)
    assert pl.from_dlpack(empty).shape == (0,)


@pytest.fixture
def no_exchange_api(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None, raising=False)


def test_pytorch_without_the_exchange_api_gets_the_same_checks(no_exchange_api):
    test_a_tensor_whose_elements_are_not_at_its_address_is_refused()
    test_what_cannot_be_viewed_is_refused_and_left_whole()


def test_a_pytorch_that_is_too_old_is_refused_by_name(no_exchange_api, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.6.0+cpu")
    with pytest.raises(RuntimeError, match=r"PyTorch 2\.7 or later.* 2\.6\.0"):
        pl.from_dlpack(torch.ones(1))
    assert np.from_dlpack(pl.full(1, 2, place="cpu")) == 2
