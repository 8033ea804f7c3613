"""Errors speak of Python's names."""

import re

import numpy as np
import pytest
import torch
from processes import run
from producer import Producer

import paddle_lite as pl

# Such as memory::SetLimit, AllGather, Contiguous() or data<T>.
CPP_NAME = re.compile(
    r"\w::\w|\b[A-Z][a-z]+[A-Z][a-z]|\b[A-Z]\w+\(|\w<\w|[a-z] (Add|Clone|Subgroup)\b"
)


def test_a_bad_value_in_a_save_is_named_by_its_key(tmp_path):
    for value, kind in [(3, TypeError), (torch.ones(1).view(torch.complex32), BufferError)]:
        with pytest.raises(kind) as caught:
            pl.save({"weight": np.ones(1), "step": value}, tmp_path / "file")
        assert "'step'" in str(caught.value)
    with pytest.raises(TypeError) as caught:
        pl.global_norm([np.ones(1), None], "cpu")
    assert "position 1" in str(caught.value)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["complex32", "qint8", "bits8"])
def test_an_unsupported_dtype_is_named(name):
    if not hasattr(torch, name):
        pytest.skip(f"this PyTorch has no {name}")
    with pytest.raises(BufferError, match=name):
        pl.from_dlpack(torch.empty(2, dtype=getattr(torch, name)))


def test_a_dtype_is_named_from_its_dlpack_code_alone():
    with pytest.raises(BufferError, match="float8_e3m4"):
        pl.from_dlpack(Producer(None, (0,), code=7, bits=8))


def test_a_memory_error_names_the_python_call():
    message = run("""
    import paddle_lite as pl
    pl.set_memory_limit("cpu", 1 << 20)
    try:
        pl.empty(1 << 20, place="cpu")
    except MemoryError as error:
        print(error)
    """)
    assert "set_memory_limit" in message and not CPP_NAME.search(message)


def test_no_message_has_a_cpp_name(tmp_path):
    world = pl.ProcessGroup.from_environment()
    tensor, pinned = pl.zeros((2, 3), place="cpu"), pl.pin_empty(2)
    frozen = np.ones(2)
    frozen.flags.writeable = False
    offloader = pl.Offloader()
    offloader.add("kind", tensor)
    for call in [
        lambda: world.all_gather(tensor, np.ones(5, dtype=np.float32)),
        lambda: world.reduce_scatter(tensor, np.ones(5)),
        lambda: world.all_reduce(np.ones(1, dtype=int), "average"),
        lambda: world.all_reduce(pinned),
        lambda: world.all_reduce(frozen),
        lambda: world.subgroup([]),
        lambda: pl.ProcessGroup.from_environment(backend="callbacks"),
        lambda: pl.ProcessGroup.from_environment(backend="mpi"),
        lambda: tensor.transpose(0, 1).reshape(6),
        lambda: pl.global_norm([], "pinned"),
        lambda: offloader.add("view", pinned.host_view()),
        lambda: offloader.add("borrowed", frozen),
        lambda: offloader.offload("kind", "cuda:0"),
        lambda: list(pl.Prefetcher(offloader, ["kind"], 1 << 20)),
    ]:
        with pytest.raises((ValueError, RuntimeError)) as caught:
            call()
        assert not CPP_NAME.search(str(caught.value).replace("ProcessGroup", ""))

    # What the user wrote stays as it is.
    pl.save({}, tmp_path / "AllGather")
    with pytest.raises(KeyError, match=r"'a Clone' .*/AllGather'. The reader's `names` "):
        pl.SafetensorsReader(tmp_path / "AllGather").shape("a Clone")
