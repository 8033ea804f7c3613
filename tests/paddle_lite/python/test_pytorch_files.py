"""What torch.save writes, against what it was given."""

import argparse
import collections
import json
import pickle
import sys
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensors import DTYPES, assert_same_bits, strided

import paddle_lite as pl

NEWER = ["complex64", "complex128", "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"]
EVERY_DTYPE = [*DTYPES, *NEWER, "float4_e2m1fn_x2"]
keys = st.text("abc层", min_size=1, max_size=3) | st.integers(-1, 2**70)
plain = st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=300)
trees = st.recursive(
    strided(EVERY_DTYPE) | plain | st.none(),
    lambda inner: st.lists(inner, max_size=3)
    | st.lists(inner, max_size=3).map(tuple)
    | st.dictionaries(keys, inner, max_size=3)
    | st.dictionaries(keys, inner, max_size=3).map(collections.OrderedDict),
    max_leaves=6,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def leaves(tree, name):
    if isinstance(tree, dict | list | tuple):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(value, f"{name}.{key}")
    elif tree is not None:
        yield name, tree


def rezip(path, edit=lambda name, data: data):
    with zipfile.ZipFile(path) as archive:
        members = {name: edit(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


@given(tree=trees, form=st.sampled_from(["zip", "old", "deflated"]), protocol=st.integers(1, 5))
def test_any_tree_comes_back(path, tree, form, protocol):
    zipped = form != "old"
    torch.save({"top": tree}, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    if form == "deflated":
        rezip(path)
    reader = pl.CheckpointReader(path)
    loaded, metadata = reader.read_all("cpu"), reader.metadata
    for name, leaf in leaves(tree, "top"):
        if isinstance(leaf, torch.Tensor):
            assert loaded[name].is_contiguous()
            assert_same_bits(loaded.pop(name), leaf)
            assert_same_bits(reader.map(name), leaf)
        elif isinstance(leaf, str):
            assert metadata.pop(name) == leaf
        else:
            assert repr(json.loads(metadata.pop(name))) == repr(leaf)
    assert not loaded and not metadata


@given(stored=strided(["float32", "bfloat16"], bits=False), data=st.data())
def test_any_box_goes_into_any_view(path, stored, data):
    torch.save(stored, path)
    if data.draw(st.booleans()):
        rezip(path)
    begins = [data.draw(st.integers(0, size)) for size in stored.shape]
    ends = [data.draw(st.integers(b, size)) for b, size in zip(begins, stored.shape, strict=True)]
    box = stored[tuple(map(slice, begins, ends))]
    dtype = data.draw(st.sampled_from([torch.float16, torch.float32, torch.float64]))
    order = data.draw(st.permutations(range(box.dim())))
    whole = torch.full([box.shape[dim] + 2 for dim in order], 7, dtype=dtype)
    expected = whole.clone()

    def view_of(tensor):
        return tensor[(slice(1, -1),) * box.dim()].permute(np.argsort(order).tolist())

    view_of(expected).copy_(box)
    pl.CheckpointReader(path).read_into([("tensor", view_of(whole), begins)])
    assert torch.equal(whole, expected)


@pytest.mark.parametrize("zipped", [True, False])
def test_only_the_same_view_stays_tied(path, zipped):
    weight = torch.nn.Parameter(torch.randn(6, 6))
    weight.note = "an attribute"
    views = {"a": weight, "b": weight.detach(), "t": weight.t(), "rows": weight[2:4]}
    views |= {"copy": weight.clone(), "wide": weight[0].expand(3, 6), "z": weight.data[:, :]}
    views["windows"] = weight.flatten().unfold(0, 5, 2)
    torch.save(views, path, _use_new_zipfile_serialization=zipped)
    for dtype in (torch.float32, torch.bfloat16):
        loaded = pl.load(path, "cpu", dtype=dtype)
        for name, view in views.items():
            assert_same_bits(loaded[name], view.detach().to(dtype))
        assert [name for name in views if loaded[name].data_ptr() == loaded["a"].data_ptr()] == [
            *"abz"
        ]


def test_a_lazy_conjugate_or_negation_is_applied(path):
    numbers = torch.randn(3, 5, dtype=torch.complex128)
    views = {"conj": numbers.conj().t(), "neg": numbers.clone().conj().imag}
    views["both"] = torch._neg_view(numbers.conj())
    torch.save(views, path)
    reader = pl.CheckpointReader(path)
    for name, view in views.items():
        assert_same_bits(reader.read(name, "cpu"), view.resolve_conj().resolve_neg())
        assert_same_bits(reader.map(name), view.resolve_conj().resolve_neg())


def test_a_big_endian_machines_archive(path):
    model = {"w": torch.randn(4, 3).t()}
    torch.save(model, path)

    def swap(name, data):
        if name.endswith("/data/0"):
            return np.frombuffer(data, "<f4").byteswap().tobytes()
        return b"big" if name.endswith("/byteorder") else data

    rezip(path, swap)
    assert_same_bits(pl.load(path, "cpu")["w"], torch.load(path)["w"])
    assert torch.equal(torch.load(path)["w"], model["w"])


class Settings(dict):
    pass


class Subclass(torch.Tensor):
    pass


def test_a_training_checkpoint(path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(4, 2)).sum().backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    extras = {"args": argparse.Namespace(lr=0.1), "best": np.float32(0.5), "kinds": {1, 2}}
    extras |= {"hyper": Settings(weights=torch.ones(2)), "rng": np.random.get_state()}
    extras |= {"own": torch.ones(1).as_subclass(Subclass), "dtype": torch.float16}
    torch.save(state | extras, path)
    reader = pl.CheckpointReader(path)
    expected = dict(leaves(state["model"], "model")) | dict(leaves(state["optimizer"], "optimizer"))
    tensors = {name: x for name, x in expected.items() if isinstance(x, torch.Tensor)}
    assert set(reader.names) == {*tensors, "hyper.weights", "rng.1", "own"}
    for name, tensor in tensors.items():
        assert_same_bits(reader.read(name, "cpu"), tensor)
    assert np.array_equal(reader.read("rng.1", "cpu"), extras["rng"][1])
    assert reader.metadata["best"] == "0.5"
    assert reader.metadata["optimizer.param_groups.0.betas.1"] == "0.999"


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__.update(items)


def test_what_frameworks_keep_beside_the_weights(path):
    state = {"callbacks": {Settings: {"best": torch.ones(1)}}, "output": Mirrored(x=torch.ones(1))}
    state |= {"losses": [0.5, "x", np.str_("y"), 1] * 300_000, "steps": collections.Counter([7])}
    torch.save(state, path)
    reader = pl.CheckpointReader(path)
    assert reader.names == [f"callbacks.{__name__}.Settings.best", "output.x"]
    assert json.loads(reader.metadata["losses"]) == state["losses"]
    assert reader.metadata["steps.7"] == "1"
    state["output"].hidden = torch.ones(1)
    torch.save(state["output"], path)
    with pytest.raises(NotImplementedError, match="Mirrored"):
        pl.load(path, "cpu")


def test_a_compressed_storage_is_unpacked_once_for_all_its_views(path):
    def bytes_read():
        with open("/proc/self/io") as counters:
            return int(counters.readline().split()[1])

    flat = torch.randn(300, 1000)
    views = {str(i): flat[i : i + 1 + i % 3] for i in range(300)} | {"column": flat[:, 5]}
    torch.save(views, path)
    rezip(path)
    reader, before = pl.CheckpointReader(path), bytes_read()
    loaded = reader.read_all("cpu")
    assert bytes_read() - before < 6 * path.stat().st_size
    for name, view in views.items():
        assert_same_bits(loaded[name], view)


def test_a_model_refreshes_its_own_weights(path):
    def make():
        model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
        model[1].weight = model[0].weight
        return model

    saved, model = make(), make().bfloat16()
    torch.save(saved.state_dict(), path)
    reader = pl.CheckpointReader(path)
    reader.read_into(model.state_dict())
    assert torch.equal(model[1].weight, saved[0].weight.bfloat16())
    assert "1.bias" in reader and "bias" not in reader and reader.blocks("1.bias") is None
    with pytest.raises(KeyError, match="'bias'"):
        reader.read_into({"bias": model[1].bias})
    with pytest.raises(TypeError, match=r"\(name, tensor\)"):
        reader.read_into(["1.bias"])
    with pytest.raises(TypeError, match="'1.bias'"):
        reader.read_into({"1.bias": [0] * 5})


def test_pytorch_may_write_a_mapped_tensor_and_the_file_stays(path):
    torch.save(torch.ones(3), path)
    before = path.read_bytes()
    mapped = pl.CheckpointReader(path).map("tensor")
    assert mapped.read_only
    torch.from_dlpack(mapped).zero_()
    assert path.read_bytes() == before


def test_shards_a_variant_and_a_trainers_files(tmp_path):
    files = {name: f"pytorch_model-0000{i + 1}-of-00002.bin" for i, name in enumerate("ab")}
    for name, file in files.items():
        torch.save({name: torch.full((2,), ord(name))}, tmp_path / file)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
    torch.save({"half": torch.ones(1)}, tmp_path / "pytorch_model.fp16.bin")
    for file in ("training_args.bin", "optimizer.pt", "rng_state_0.pth"):
        torch.save({"other": torch.ones(1)}, tmp_path / file)
    assert {name: x.tolist()[0] for name, x in pl.load(tmp_path, "cpu").items()} == dict(a=97, b=98)
    assert list(pl.load(tmp_path, "cpu", variant="fp16")) == ["half"]

    (tmp_path / files["b"]).unlink()
    reader = pl.CheckpointReader(tmp_path, allow_missing_shards=True)
    assert reader.names == ["a", "b"] and reader.read("a", "cpu").tolist() == [97, 97]
    for call in (reader.shape, reader.map, lambda _: reader.read_all("cpu")):
        with pytest.raises(FileNotFoundError, match="00002-of-00002"):
            call("b")
    pl.save({"preferred": torch.ones(1)}, tmp_path / "other.safetensors")
    assert list(pl.load(tmp_path, "cpu")) == ["preferred"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: torch.nn.Linear(1, 1), r"'torch.nn.modules.linear.Linear'.*state_dict"),
        (lambda: {"a": [argparse.Namespace(w=torch.ones(1))]}, "'a.0'.*argparse.Namespace"),
        (lambda: {"a": argparse.Namespace(w=[np.ones(1)])}, "'a'.*argparse.Namespace"),
        (lambda: {"s": torch.eye(2).to_sparse()}, "'s'.*sparse"),
        (lambda: {"m": torch.empty(1, device="meta")}, "'m'.*meta"),
        (lambda: {"s": torch.ones(1).untyped_storage()}, "'s' is a bare storage"),
        (lambda: {"a": {torch.ones(1): 1}}, "'a'.*key"),
        (lambda: {"a": {torch.ones(1)}}, "'a'.*set"),
        (lambda: {"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, "'a.b' twice"),
        (lambda: {0: torch.ones(1), "0": 1}, "'0' twice"),
        (lambda: {"c": torch.empty(1, dtype=torch.complex32)}, "'c'.*complex32"),
        (lambda: {"w": torch.ones([1] * 10)}, "'w'.*rank"),
    ],
)
def test_no_tensor_is_lost_silently(path, make, words, zipped):
    torch.save(make(), path, _use_new_zipfile_serialization=zipped)
    with pytest.raises((ValueError, NotImplementedError), match=words):
        pl.load(path, "cpu")


@pytest.mark.filterwarnings("ignore")
def test_pytorchs_other_files_are_named(path):
    torch.save({}, path)
    with zipfile.ZipFile(path, "a") as archive:  # What sets TorchScript's apart.
        archive.writestr("model/constants.pkl", pickle.dumps(()))
    with pytest.raises(NotImplementedError, match="TorchScript.*torch.jit.load"):
        pl.load(path, "cpu")
    path.write_bytes(pickle.dumps({"w": torch.ones(1)}))
    with pytest.raises(NotImplementedError, match="'w'.*pickle.dump.*torch.save"):
        pl.load(path, "cpu")
    for zipped, words in ((True, "end to end"), (False, "trailing bytes")):
        torch.save(torch.ones(1), path, _use_new_zipfile_serialization=zipped)
        path.write_bytes(path.read_bytes() * 2)
        with pytest.raises(ValueError, match=words):
            pl.load(path, "cpu")
    with pytest.raises(ValueError, match="pickle.*load reads such files"):
        pl.SafetensorsReader(path)


@pytest.mark.parametrize("zipped", [True, False])
def test_every_truncation_is_refused(path, zipped):
    torch.save({"w": torch.ones(3)}, path, _use_new_zipfile_serialization=zipped)
    content = path.read_bytes()
    for size in range(0, len(content), 7):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="truncated|empty"):
            pl.load(path, "cpu")


def test_nothing_is_imported_or_called(path, tmp_path):
    class Command:
        def __reduce__(self):
            return exec, (f"import this; open({str(tmp_path / 'ran')!r}, 'w')",)

    torch.save({"w": torch.ones(1), "x": Command()}, path)
    assert list(pl.load(path, "cpu")) == ["w"]
    path.write_bytes(pickle.dumps(Command()))
    with pytest.raises(ValueError, match="builtins.exec.*no tensor"):
        pl.load(path, "cpu")
    assert "this" not in sys.modules and not (tmp_path / "ran").exists()
