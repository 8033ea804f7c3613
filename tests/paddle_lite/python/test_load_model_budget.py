"""What a module does once load_model has given it a budget."""

import contextlib
import copy
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import paddle_lite as pl
from paddle_lite.torch import load_model, weight_cache

WIDTH = 256
LAYER_BYTES = WIDTH * WIDTH * 4
X = torch.linspace(-1, 1, 6 * WIDTH).view(2, 3, WIDTH)
in_each_mode = pytest.mark.parametrize(
    "mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode]
)


def stack():
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(6)))


@pytest.fixture
def load(tmp_path):
    def load(make, budget, **options):
        torch.manual_seed(0)
        saved = make().eval().requires_grad_(False)
        pl.save(saved.state_dict(), tmp_path / "model.safetensors")
        return load_model(make, tmp_path, "cpu", budget=budget, **options), saved

    return load


@pytest.fixture
def tight(load):
    """It has room for one layer, so it fails if anything holds another."""
    return load(stack, LAYER_BYTES * 3 // 2)


@in_each_mode
@pytest.mark.parametrize("map", [False, True])
def test_it_runs_within_the_budget(load, mode, map):
    model, saved = load(stack, 3 * LAYER_BYTES, map=map)
    for _ in range(3):
        with mode():
            result = model(X)
        assert type(result) is torch.Tensor and torch.equal(result, saved(X))
    stats = weight_cache(model).stats()
    assert stats.gets == 3 * 12 and LAYER_BYTES <= stats.peak_bytes <= 3 * LAYER_BYTES


def test_a_module_with_no_budget_has_no_cache():
    with pytest.raises(ValueError, match="with a budget"):
        weight_cache(stack())


def test_parameters_describe_themselves_with_no_read(load):
    model, _ = load(stack, LAYER_BYTES, dtype="bfloat16")
    weight = model[0].weight
    assert (weight.shape, weight.dtype) == ((WIDTH, WIDTH), torch.bfloat16)
    assert (weight.device, weight.nbytes) == (torch.device("cpu"), LAYER_BYTES // 2)
    assert isinstance(weight, nn.Parameter) and not weight.requires_grad
    assert weight.t()[1:].stride() == (1, WIDTH) and len(model.state_dict()) == 12
    assert "'0.weight', size=(256, 256), dtype=torch.bfloat16" in repr(weight)
    assert weight_cache(model).stats().gets == 0


class Mixed(nn.Module):
    """Uses weights outside their modules, in fused operators and through parametrisations."""

    def __init__(self):
        super().__init__()
        self.block = nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, batch_first=True)
        self.lstm = nn.LSTM(WIDTH, 8, batch_first=True)
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 3, 1))
        self.embed = nn.Embedding(5, 8)

    def forward(self, x):
        x = self.conv(self.lstm(self.block(x))[0]) + self.embed(torch.arange(3))
        return torch.einsum("btc,vc->btv", x, self.embed.weight) + x @ self.embed.weight.T


@in_each_mode
def test_weights_serve_wherever_they_are_used(load, mode):
    # Less than the encoder layer's weights, which its fused operator would take at once.
    model, saved = load(Mixed, 5 * LAYER_BYTES)
    with mode():
        torch.testing.assert_close(model(X), saved(X), rtol=1e-4, atol=1e-4)


VIEWS = {
    "t": lambda w: w.t(),
    "data": lambda w: w.data,
    "detach": lambda w: w.detach(),
    "index": lambda w: w[3, 1::2],
    "chunk": lambda w: w.chunk(4, dim=1)[2],
    "unbind": lambda w: w[:4].unbind()[1],
    "expand": lambda w: w[:1].expand(2, -1),
    "dtype": lambda w: w[1:].view(torch.int16),
    "complex": lambda w: torch.view_as_complex(w.view(-1, 2))[5:],
    "reshape": lambda w: w.reshape(-1),
    "flatten": lambda w: w.flatten(),
    "contiguous": lambda w: w.contiguous(),
    "to": lambda w: w.to("cpu", torch.float32),
    "type_as": lambda w: w.type_as(X),
    "dropout": lambda w: F.dropout(w, training=False),
    "einsum": lambda w: torch.einsum("ij->ji", w[2:]),
    "broadcast": lambda w: torch.broadcast_tensors(w[1], X)[0],
    "atleast_3d": lambda w: torch.atleast_3d(w),
}


@in_each_mode
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_holds_nothing_and_is_read_only(tight, view, mode):
    model, saved = tight
    with mode():
        views = [view(layer.weight) for layer in model]
        for ours, layer in zip(views, saved, strict=True):
            assert torch.equal(ours, view(layer.weight))
        with pytest.raises(RuntimeError, match="'0.weight' .* read-only"):
            views[0].zero_()


@in_each_mode
def test_a_copy_is_an_ordinary_tensor(tight, mode):
    model, saved = tight
    for make in (torch.clone, torch.Tensor.double, lambda w: w.t().reshape(-1), lambda w: w[[1]]):
        with mode():
            assert torch.equal(make(model[0].weight).add_(1), make(saved[0].weight) + 1)
    assert torch.equal(model(X), saved(X))


WRITES = {
    "in place": lambda w: w.mul_(2),
    "operator": lambda w: w.__iadd__(1),
    "item": lambda w: w.__setitem__(0, 1),
    "mask": lambda w: w.__setitem__(X[0, 0] > 0, 1),
    "out": lambda w: torch.add(torch.ones(w.shape), 1, out=w),
    "out of addmm": lambda w: torch.addmm(*torch.ones(3, WIDTH, WIDTH), out=w),
    "foreach": lambda w: torch._foreach_add_([torch.ones(1), w], 1),
    "init": nn.init.normal_,
    "max_norm": lambda w: F.embedding(torch.tensor([1]), w, max_norm=0.01),
    "shape": lambda w: w.t_(),
}


@in_each_mode
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_is_refused(tight, write, mode):
    model, saved = tight
    with pytest.raises(RuntimeError, match="'0.weight' .* read-only"), mode():
        write(model[0].weight)
    assert torch.equal(model[0].weight, saved[0].weight)


REFUSED = {
    "requires_grad_": (lambda m: m.requires_grad_(), "no gradient"),
    "requires_grad": (lambda m: setattr(m[0].weight, "requires_grad", True), "no gradient"),
    "grad": (lambda m: torch.autograd.grad(m(X).sum(), [m[0].weight]), "no gradient"),
    "backward": (lambda m: m(X).sum().backward(inputs=[m[0].weight]), "no gradient"),
    "load_state_dict": (lambda m: m.load_state_dict(stack().state_dict()), "read-only"),
    "half": (lambda m: m.half(), "cannot be converted"),
    "to": (lambda m: m.to("meta"), "cannot be converted"),
    "data": (lambda m: setattr(m[0].weight, "data", X), "cannot be converted"),
    "share_memory": (lambda m: m.share_memory(), "no memory of its own"),
    "data_ptr": (lambda m: m[0].weight.data_ptr(), "no memory of its own"),
    "set_": (lambda m: torch.empty(0).set_(m[0].weight), "no memory of its own"),
    "save": (lambda m: torch.save(m.state_dict(), io.BytesIO()), "no memory of its own"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_needs_ordinary_parameters_is_refused(tight, case):
    model, saved = tight
    call, message = REFUSED[case]
    with pytest.raises(RuntimeError, match=f"'0.weight' was loaded with a budget.*{message}"):
        call(model)
    assert torch.equal(model(X), saved(X))


def test_no_address_is_given_out(tight):
    weight = tight[0][0].weight
    for share in (np.from_dlpack, pl.from_dlpack):
        with pytest.raises(BufferError):
            share(weight)
    for address in (torch.Tensor.data_ptr, lambda w: w.untyped_storage().data_ptr()):
        with pytest.raises(RuntimeError, match="data pointer|no memory of its own"):
            address(weight)


@pytest.mark.skipif(torch.version.cuda is None, reason="PyTorch without CUDA cannot guard reads")
def test_a_tensor_that_took_a_weights_data_raises(tight):
    other = nn.Parameter(torch.ones(1))
    other.data = tight[0][0].weight.data
    with pytest.raises(RuntimeError, match="'0.weight' .* no memory of its own"):
        other.sum()


@in_each_mode
def test_harmless_calls_work(tight, mode):
    model, saved = tight
    weight = model[0].weight
    with mode():
        assert model.to("cpu", torch.float32).float().cpu().requires_grad_(False) is model
        twin = copy.deepcopy(model)
    assert model[0].weight is weight and isinstance(twin[0].weight, nn.Parameter)
    assert torch.equal(twin(X), saved(X)) and weight_cache(twin) is weight_cache(model)
    assert weight[0].tolist() == saved[0].weight[0].tolist()
    assert f"{weight[0, 0]:.4f}" == f"{saved[0].weight[0, 0]:.4f}"
    assert np.array_equal(weight, saved[0].weight) and not weight.numpy().flags.writeable
    saved[1].load_state_dict(model[0].state_dict())
    assert torch.equal(saved[1].weight, saved[0].weight)


def test_autocast_keeps_no_weight(tight):
    model, saved = tight
    with torch.autocast("cpu"):
        result = model(X)
        assert result.dtype == torch.bfloat16 and torch.equal(result, saved(X))


def test_inputs_get_gradients(tight):
    x = X.clone().requires_grad_()
    ours, expected = (torch.autograd.grad(model(x).square().sum(), x) for model in tight)
    torch.testing.assert_close(ours, expected)


def test_an_operator_that_fails_holds_nothing(tight):
    model, saved = tight
    with pytest.raises(RuntimeError, match="shapes") as mismatch:
        model(torch.ones(3))
    with pytest.raises(MemoryError, match="1.weight") as no_room:
        model[1].weight + model[2].weight
    assert torch.equal(model(X), saved(X))
    assert mismatch.tb and no_room.tb


def test_threads_share_a_module(load):
    model, saved = load(stack, 4 * LAYER_BYTES)
    inputs = [X * factor for factor in range(12)]
    with ThreadPoolExecutor(3) as threads:
        for x, result in zip(inputs, threads.map(model, inputs), strict=True):
            torch.testing.assert_close(result, saved(x))
