"""What NumPy saves and pickles, against what it was given."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensors import shapes

import paddle_lite as pl

CODES = "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()


@st.composite
def arrays(draw):
    dtype = np.dtype(draw(st.sampled_from("<>")) + draw(st.sampled_from(CODES)))
    shape = draw(shapes)
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = int(np.prod(shape)) * dtype.itemsize
    bits = random.integers(2 if dtype.kind == "b" else 256, size=count, dtype=np.uint8)
    return bits.view(dtype).reshape(shape).transpose(draw(st.permutations(range(len(shape)))))


models = st.dictionaries(st.text("ab/.é", min_size=1, max_size=4), arrays(), max_size=3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "arrays.npz"


def assert_holds(path, model):
    reader = pl.CheckpointReader(path)
    loaded = reader.read_all("cpu")
    assert loaded.keys() == model.keys()
    for name, array in model.items():
        little = (
            array.byteswap().view(array.dtype.newbyteorder()) if not array.dtype.isnative else array
        )
        for ours in map(np.asarray, (loaded[name], reader.map(name))):
            assert (ours.dtype, ours.shape) == (little.dtype, little.shape)
            assert ours.tobytes() == little.tobytes()


@given(array=arrays(), version=st.sampled_from([None, (2, 0), (3, 0)]))
def test_one_array(path, array, version):
    with path.open("wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_holds(path, {"tensor": array})


@given(model=models, save=st.sampled_from([np.savez, np.savez_compressed]))
def test_an_archive(path, model, save):
    save(path, **model)
    assert_holds(path, model)


@given(model=models, protocol=st.integers(2, 5))
def test_a_pickle(path, model, protocol):
    path.write_bytes(pickle.dumps(model, protocol))
    assert_holds(path, model)


@pytest.mark.parametrize("order", "CF")
def test_arrays_larger_than_any_buffer(path, order):
    model = {"w": np.asarray(np.random.default_rng(0).random((1201, 1003)), ">f8", order)}
    np.savez_compressed(path, **model)
    assert_holds(path, model)
    part = np.zeros((700, 3), np.float32)
    pl.CheckpointReader(path).read_into([("w", part[::-1], (400, 900))])
    assert np.array_equal(part[::-1], model["w"][400:1100, 900:903].astype(np.float32))
    for protocol in (2, 4):
        path.write_bytes(pickle.dumps(model, protocol))
        assert_holds(path, model)


def test_equal_arrays_are_not_tied(path):
    same = np.zeros(1, np.uint8)
    path.write_bytes(pickle.dumps({"a": same, "b": same, "c": same.copy()}, 4))
    a, b, c = (tensor.data_ptr() for tensor in pl.load(path, "cpu").values())
    assert a == b != c


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_strings_and_objects_beside_arrays(path, save):
    labels = np.array([["cat", "é层😀"], ["", '"']]).T
    config = {"lr": np.float16(0.5), "steps": np.int8(-3), "mean": np.arange(3.0)}
    save(path, w=np.ones(2), name="résnet", labels=labels, config=config)
    assert_holds(path, {"w": np.ones(2), "config.mean": config["mean"]})
    metadata = pl.CheckpointReader(path).metadata
    assert json.loads(metadata.pop("labels")) == labels.tolist()
    assert metadata == {"name": "résnet", "config.lr": "0.5", "config.steps": "-3"}


def test_a_member_is_an_array_by_its_content(path):
    np.savez(path, **{"": np.ones(1)})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("bare", archive.read(".npy"))
        archive.writestr("README", "Not an array.")
    assert_holds(path, {"": np.ones(1), "bare": np.load(path)["bare"]})


def test_all_pickles_share_the_limit_on_paths(path):
    shared = [None]
    for _ in range(21):
        shared = [shared, shared]
    np.savez(path, a={"x": shared}, b={"x": shared})
    with pytest.raises(IndexError, match="10000000 paths"):
        pl.load(path, "cpu")


def test_a_dict_in_a_npy_file(tmp_path):
    np.save(tmp_path / "vgg.npy", {"conv": [np.eye(2), np.ones(2)]})
    assert_holds(tmp_path, {"conv.0": np.eye(2), "conv.1": np.ones(2)})


@pytest.mark.parametrize(
    "array, words",
    [
        (np.zeros(1, [("x", "f4")]), "structured"),
        (np.zeros(1, "M8[s]"), "M8"),
        (np.zeros(1, np.longdouble), "f16"),
        (np.array(["a"]), "no tensor"),
        (np.array([{}, None]), "no tensor"),
    ],
)
def test_what_is_no_tensor(tmp_path, array, words):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises((ValueError, NotImplementedError), match=words):
        pl.load(tmp_path / "a.npy", "cpu")


def test_a_flipped_bit_of_a_compressed_member_is_caught(path):
    np.savez_compressed(path, w=np.random.default_rng(0).integers(256, size=9999, dtype=np.uint8))
    content = bytearray(path.read_bytes())
    content[5000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="arrays.npz.*damaged"):
        pl.CheckpointReader(path).read_slice("w", 0, 1, "cpu")


def test_zip_bombs(path):
    def refused(words, count, claimed, copies=1):
        header = io.BytesIO()
        description = {"descr": "|u1", "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(header, description)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("w.npy", header.getvalue() + bytes(1 << 22))
            archive.filelist[0].file_size = header.tell() + claimed
            archive.filelist *= copies
        content = bytearray(path.read_bytes())
        content[22:26] = min(header.tell() + claimed, 2**32 - 1).to_bytes(4, "little")
        path.write_bytes(content)
        with pytest.raises(ValueError, match=words):
            pl.load(path, "cpu")

    refused("cannot hold", 1 << 50, 1 << 50)
    refused("longer than it says", 8, 8)
    refused("trailing bytes", 8, 1 << 22)
    refused("overlaps", 1 << 22, 1 << 22, copies=1000)
