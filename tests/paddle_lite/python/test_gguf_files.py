"""What the gguf package writes, against what it reads back."""

import json

import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddle_lite as pl

Kind = gguf.GGUFValueType
PLAIN = {"F32", "F16", "F64", "I8", "I16", "I32", "I64", "BF16"}
scalars = {
    Kind.BOOL: st.booleans(),
    Kind.STRING: st.text(min_size=1),
    Kind.FLOAT32: st.floats(width=32, allow_nan=False),
    Kind.FLOAT64: st.floats(allow_nan=False),
}
for bits in (8, 16, 32, 64):
    scalars[Kind[f"UINT{bits}"]] = st.integers(0, 2**bits - 1)
    scalars[Kind[f"INT{bits}"]] = st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


@st.composite
def entries(draw):
    kind = draw(st.sampled_from(list(scalars)))
    if draw(st.booleans()):
        return draw(scalars[kind]), kind, None
    return draw(st.lists(scalars[kind], min_size=1, max_size=4)), Kind.ARRAY, kind


def random_rows(kind, rows, blocks):
    block_bytes = gguf.GGML_QUANT_SIZES[kind][1]
    return np.random.default_rng(0).integers(256, size=(*rows, blocks * block_bytes), dtype="u1")


def write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@given(
    rows=st.lists(st.integers(1, 3), max_size=3),
    blocks=st.integers(1, 3),
    metadata=st.dictionaries(st.text("ab.é", min_size=1), entries(), max_size=4),
    alignment=st.sampled_from([None, 8, 256]),
    version=st.sampled_from([2, 3]),
)
def test_every_type_and_any_metadata(path, rows, blocks, metadata, alignment, version):
    writer = gguf.GGUFWriter(path, "llama")
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, entry in metadata.items():
        writer.add_key_value(key, *entry)
    for kind in gguf.GGMLQuantizationType:
        writer.add_tensor(kind.name, random_rows(kind, rows, blocks), raw_dtype=kind)
    write(writer)
    path.write_bytes(b"GGUF" + bytes([version]) + path.read_bytes()[5:])

    reader, theirs = pl.CheckpointReader(path), gguf.GGUFReader(path)
    loaded = reader.read_all("cpu")
    assert len(loaded) == len(theirs.tensors) == len(gguf.GGMLQuantizationType)
    for tensor in theirs.tensors:
        name, values = tensor.name, tuple(tensor.shape[::-1].tolist())
        assert reader.blocks(name) == (None if name in PLAIN else (name, values))
        if name == "BF16":  # The package gives its bytes.
            assert (reader.dtype(name), reader.shape(name)) == ("bfloat16", values)
            widened = gguf.dequantize(tensor.data, tensor.tensor_type)
            assert np.array_equal(loaded[name].to(dtype="float32"), widened, equal_nan=True)
            continue
        for ours in map(np.asarray, (loaded[name], reader.map(name))):
            assert (ours.dtype, ours.shape) == (tensor.data.dtype, tensor.data.shape)
            assert ours.tobytes() == tensor.data.tobytes()
    for key, (value, kind, _) in metadata.items():
        text = reader.metadata[key]
        assert repr(text if kind == Kind.STRING else json.loads(text)) == repr(value)


def test_blocks_are_never_cast(path):
    kind = gguf.GGMLQuantizationType.Q8_0
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("w", random_rows(kind, [2], 1), raw_dtype=kind)
    write(writer)
    assert pl.load(path, "cpu", dtype="float16")["w"].dtype == "uint8"
    with pytest.raises(ValueError, match="'w'.*Q8_0.*uint8"):
        pl.CheckpointReader(path).read_into({"w": np.zeros((2, 34), np.float32)})


def test_split_files(tmp_path):
    for variant in ("Q8_0", "F16"):
        writer = gguf.GGUFWriter(tmp_path / f"llama-{variant}.gguf", variant, split_max_tensors=1)
        for name in "abc":
            writer.add_tensor(name, np.full(3, ord(name), np.float32))
        write(writer)
    first, second, third = sorted(tmp_path.glob("*F16*"))
    for given_path, variant in ((first, None), (third, "F16"), (tmp_path, "f16")):
        reader = pl.CheckpointReader(given_path, variant=variant)
        assert [reader.map(name).tolist()[0] for name in reader.names] == [97, 98, 99]
        assert reader.metadata["general.architecture"] == "F16"
    with pytest.raises(ValueError, match="several checkpoints"):
        pl.load(tmp_path, "cpu")

    second.rename(tmp_path / "renamed")
    with pytest.raises(ValueError, match="shard 2 of 3.*names"):
        pl.load(tmp_path / "renamed", "cpu")
    with pytest.raises(FileNotFoundError, match=second.name):
        pl.load(first, "cpu")
    for given_path in (first, tmp_path):
        reader = pl.CheckpointReader(given_path, variant="F16", allow_missing_shards=True)
        assert reader.names == ["a", "c"]
        with pytest.raises(FileNotFoundError, match=second.name):
            reader.read_all("cpu")


def test_big_endian_is_named(path):
    write(gguf.GGUFWriter(path, "llama", endianess=gguf.GGUFEndian.BIG))
    with pytest.raises(NotImplementedError, match="big-endian.*gguf-convert-endian"):
        pl.load(path, "cpu")
