"""What paddle.save writes, against what it was given."""

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddle_lite as pl

DTYPES = "bool int8 uint8 int16 int32 int64 float16 bfloat16 float32 float64".split()


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from([*DTYPES, "complex64", "complex128"]))
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 0, 17]), max_size=3))
    stored_as = np.dtype("uint16" if dtype == "bfloat16" else dtype)
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = int(np.prod(shape)) * stored_as.itemsize
    bits = random.integers(2 if dtype == "bool" else 256, size=count, dtype=np.uint8)
    return paddle.to_tensor(bits.view(stored_as).reshape(shape))


def assert_holds(path, model):
    loaded = pl.load(path, "cpu")
    assert loaded.keys() == model.keys()
    for name, tensor in model.items():
        ours = loaded[name]
        assert (f"paddle.{ours.dtype}", list(ours.shape)) == (str(tensor.dtype), tensor.shape)
        if ours.numel() > 0:
            bits = np.array(paddle.from_dlpack(ours)).reshape(-1).view(np.uint8)
            assert np.array_equal(bits, np.array(tensor).reshape(-1).view(np.uint8))


@given(
    model=st.dictionaries(st.text("ab.层", min_size=1), tensors(), min_size=1, max_size=3),
    protocol=st.integers(2, 4),
    form=st.sampled_from(["state dict", "nested", "lone"]),
)
def test_any_tensors_come_back(tmp_path, model, protocol, form):
    path = str(tmp_path / "named-anyhow")
    if form == "nested":
        paddle.save({"model": model, "epoch": 3}, path, protocol=protocol)
        assert_holds(path, {f"model.{name}": tensor for name, tensor in model.items()})
        assert pl.CheckpointReader(path).metadata == {"epoch": "3"}
    elif form == "lone":
        tensor = next(iter(model.values()))
        paddle.save(tensor, path, protocol=protocol)
        assert_holds(path, {"tensor": tensor})
    else:
        paddle.save(model, path, protocol=protocol)
        assert_holds(path, model)


def test_a_model_and_its_optimizer(tmp_path):
    model = paddle.nn.Linear(2, 3)
    schedule = paddle.optimizer.lr.StepDecay(0.5, 2)
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())
    model(paddle.ones([1, 2])).sum().backward()
    optimizer.step()
    state = optimizer.state_dict()
    paddle.save(model.state_dict(), str(tmp_path / "net.pdparams"))
    paddle.save(state, str(tmp_path / "net.pdopt"))
    assert_holds(tmp_path, model.state_dict())
    del state["LR_Scheduler"]
    assert_holds(tmp_path / "net.pdopt", state)
    assert pl.CheckpointReader(tmp_path / "net.pdopt").metadata["LR_Scheduler.last_lr"] == "0.5"
    paddle.save([model.weight.value().get_tensor()], str(tmp_path / "raw"))
    assert_holds(tmp_path / "raw", {"0": model.weight})


@pytest.mark.parametrize("protocol", [2, 3])
def test_an_array_that_is_split(tmp_path, protocol):
    bits = np.random.default_rng(0).integers(2**16, size=(2**14 + 1, 2**15), dtype=np.uint16)
    model = {"large": paddle.to_tensor(bits), "small": paddle.ones([2])}
    path = tmp_path / "model.pdparams"
    paddle.save(model, str(path), protocol=protocol)
    assert b"large@@.1" in path.read_bytes()[-(1 << 20) :]
    assert_holds(path, model)
    path.unlink()


def test_an_inference_model_is_named(tmp_path):
    spec = [paddle.static.InputSpec([1, 2])]
    paddle.jit.save(paddle.nn.Linear(2, 3), str(tmp_path / "net"), input_spec=spec)
    (tmp_path / "net.pdiparams").rename(tmp_path / "weights")
    with pytest.raises(ValueError, match="pdiparams.*paddle.jit.load"):
        pl.load(tmp_path / "weights", "cpu")
