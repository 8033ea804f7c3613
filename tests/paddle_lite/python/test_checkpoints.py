import errno
import json
import os
import stat
import weakref

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensors import DTYPES, assert_same_bits, raw, strided

import paddle_lite as pl

names = st.text(max_size=8)
NEWER = ["complex64", "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"]
pairs_of_float4 = strided(["float4_e2m1fn_x2"]).filter(lambda tensor: tensor.dim() > 0)
models = st.dictionaries(names, strided([*DTYPES, *NEWER]) | pairs_of_float4, max_size=4)
metadata = st.dictionaries(names, names, min_size=1, max_size=3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@given(model=models, metadata=metadata)
def test_the_reference_reads_our_files(path, model, metadata):
    pl.save(model, path, metadata=metadata)
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == metadata and sorted(file.keys()) == sorted(model)
        for name, tensor in model.items():
            assert_same_bits(file.get_tensor(name), tensor)


@given(model=models, metadata=metadata, place=st.sampled_from(["cpu", "pinned"]))
def test_we_read_the_references_files(path, model, metadata, place):
    dense = {name: raw(x).view(x.dtype).reshape(x.shape) for name, x in model.items()}
    safetensors.torch.save_file(dense, path, metadata)
    loaded = pl.load(path, place)
    assert loaded.keys() == model.keys()
    for name, tensor in model.items():
        assert loaded[name].place == place
        assert_same_bits(loaded[name], tensor)
    assert pl.SafetensorsReader(path).metadata == metadata


@pytest.mark.parametrize(
    "kind, shape, stored",
    [("F6_E2M3", (2, 8), (2, 6)), ("F6_E3M2", (2, 6), (9,)), ("F4", (2, 3), (3,))],
)
def test_what_has_no_dtype_comes_as_blocks(path, kind, shape, stored):
    data = bytes(range(np.prod(stored)))
    header = json.dumps({"w": {"dtype": kind, "shape": shape, "data_offsets": [0, len(data)]}})
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode() + data)
    [(_, theirs)] = safetensors.deserialize(path.read_bytes())
    reader = pl.CheckpointReader(path)
    assert reader.blocks("w") == (theirs["dtype"], tuple(theirs["shape"]))
    ours = np.asarray(reader.read("w", "cpu", dtype="bfloat16"))
    assert (ours.dtype, ours.shape, ours.tobytes()) == (np.uint8, stored, theirs["data"])


def test_what_the_format_cannot_hold_is_refused(path):
    with pytest.raises(NotImplementedError, match="'z' is complex128"):
        pl.save({"z": np.ones(1, np.complex128)}, path)
    with pytest.raises(ValueError, match="'pair'.*Reshape"):
        pl.save({"pair": pl.empty((), "float4_e2m1fn_x2", place="cpu")}, path)
    assert not path.exists()


def test_a_reader_casts_and_slices(path):
    layer = torch.nn.Linear(5, 4)
    pl.save(dict(layer.named_parameters()), path)
    reader = pl.SafetensorsReader(path.parent)
    assert reader.names == ["bias", "weight"]
    assert (reader.shape("weight"), reader.dtype("weight")) == ((4, 5), "float32")
    expected = layer.weight.detach().bfloat16()
    assert_same_bits(reader.read("weight", "cpu", dtype=torch.bfloat16), expected)
    assert_same_bits(pl.load(path, "cpu", dtype="bf16")["weight"], expected)
    assert_same_bits(
        reader.read_slice("weight", 1, 3, "cpu", dim=1, dtype="bf16"), expected[:, 1:3]
    )
    with pytest.raises(KeyError, match="absent"):
        reader.read("absent", "cpu")


def test_progress_reports_and_cancels(path):
    seen = []
    pl.save({"a": np.ones(5)}, path, progress=lambda *now: seen.append(now))
    assert seen[-1] == (40, 40)

    def cancel(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pl.save({"b": np.ones(1)}, path, progress=cancel)
    with pytest.raises(KeyboardInterrupt):
        pl.load(path, "cpu", progress=cancel)
    assert list(pl.load(path, "cpu")) == ["a"] and list(path.parent.iterdir()) == [path]


def test_errors_are_pythons_own(path):
    with pytest.raises(FileNotFoundError, match="model.safetensors"):
        pl.load(path, "cpu")
    with pytest.raises(FileNotFoundError):
        pl.load(path.parent, "cpu")
    with pytest.raises(FileNotFoundError):
        pl.save({}, path.parent / "absent" / "file")
    with pytest.raises(TypeError, match="must be a mapping, not str"):
        pl.save(str(path), {})
    with pytest.raises(TypeError, match="metadata 'step'"):
        pl.save({}, path, metadata={"step": 3})
    path.write_bytes(b"not a checkpoint")
    with pytest.raises(ValueError, match="model.safetensors"):
        pl.load(path, "cpu")


def test_a_save_keeps_the_storage_that_a_parameter_gives_up(path):
    array = np.ones(4, dtype=np.float32)
    alive, seen = weakref.ref(array), []
    weight = torch.from_numpy(array)
    del array

    def replace(done, total):
        weight.data = torch.zeros(4)
        seen.append(alive() is not None)

    pl.save({"weight": weight}, path, progress=replace)
    assert seen and all(seen) and alive() is None
    assert pl.load(path, "cpu")["weight"].tolist() == [1] * 4


def test_an_os_error_has_the_callers_path(path):
    for call, name in [
        (lambda name: pl.load(name, "cpu"), path),
        (pl.SafetensorsReader, path.parent),
        (lambda name: pl.save({}, name), path / "file"),
    ]:
        with pytest.raises(FileNotFoundError) as caught:
            call(name)
        assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, str(name))


def test_an_os_error_has_any_errno(tmp_path):
    path = tmp_path / "socket"
    os.mknod(path, stat.S_IFSOCK | 0o600)
    with pytest.raises(OSError) as ours:
        pl.load(path, "cpu")
    with pytest.raises(OSError) as pythons:
        path.read_bytes()
    assert ours.value.errno == pythons.value.errno == errno.ENXIO
