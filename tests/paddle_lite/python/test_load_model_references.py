"""load_model on modules that reach their parameters by other ways than their names."""

import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import paddle_lite as pl
from paddle_lite.torch import load_model

either_way = pytest.mark.parametrize("budget", [None, 1 << 20])
X = torch.ones(2, 4)


class Listed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = layer = nn.Linear(4, 4)
        self.layer.bias.data = torch.ones(4)
        self.by_name = {"weights": [layer.weight]}
        bias = layer.bias
        self.add_bias = lambda x: x + bias

    def forward(self, x):
        return self.add_bias(F.linear(x, self.by_name["weights"][0]))


class Early(nn.Module):
    """It takes `keep` of its parameter before it registers that."""

    def __init__(self, keep):
        super().__init__()
        weight = nn.Parameter(torch.randn(4, 4))
        self.kept = [keep(weight)]
        self.weight = weight


def saved_as(tmp_path, model):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_()
    pl.save(model.state_dict(), tmp_path / "model.safetensors")
    return model


@either_way
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("ready", [False, True])
def test_lists_and_closures_see_the_loaded_parameters(tmp_path, ready, dtype, budget):
    saved = saved_as(tmp_path, Listed())
    model = load_model(Listed() if ready else Listed, tmp_path, "cpu", dtype=dtype, budget=budget)
    torch.testing.assert_close(model(X.to(dtype)), saved(X).to(dtype), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    "keep, words",
    [
        (lambda weight: weight, "another reference.*Early.weight"),
        (lambda weight: lambda: weight, "another reference.*Early.weight"),
        (lambda weight: weight.detach().t(), r"'kept\[0\]' shares a parameter's memory"),
    ],
)
def test_a_function_may_not_keep_what_a_parameter_was(tmp_path, keep, words):
    saved_as(tmp_path, Early(keep))
    with pytest.raises(ValueError, match=words):
        load_model(lambda: Early(keep), tmp_path, "cpu")


def test_a_view_follows_a_refill_and_is_refused_otherwise(tmp_path):
    saved = saved_as(tmp_path, Early(torch.t))
    model = Early(lambda weight: weight.detach().t())
    before = model.weight.clone()
    with pytest.raises(ValueError, match=r"'kept\[0\]' shares"):
        load_model(model, tmp_path, "cpu", budget=1 << 20)
    assert torch.equal(model.weight, before)
    assert torch.equal(load_model(model, tmp_path, "cpu").kept[0], saved.weight.t())


def test_a_listed_parameter_that_cannot_keep_its_identity_is_refused(tmp_path):
    saved_as(tmp_path, Listed())
    model = Listed()
    model.watched = weakref.ref(model.layer.weight)
    with pytest.raises(ValueError, match=r"by_name\['weights'\]\[0\]"):
        load_model(model, tmp_path, "cpu", budget=1 << 20)


def test_running_statistics_are_not_written_unannounced(tmp_path):
    saved = saved_as(tmp_path, nn.LayerNorm(4))
    model = load_model(lambda: nn.LayerNorm(4), tmp_path, "cpu", budget=1 << 20)
    with pytest.raises(RuntimeError, match="read-only"):
        F.batch_norm(X, model.bias, model.weight.abs(), training=True)
    expected = F.batch_norm(X, saved.bias.detach(), saved.weight.detach().abs())
    torch.testing.assert_close(F.batch_norm(X, model.bias, model.weight.abs()), expected)
