import copy
import inspect
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensors import FLOATS, strided

import paddle_lite as pl
from paddle_lite.torch import all_reduce_hook, clip_grad_norm_

orders = st.sampled_from([2, 1, math.inf, 3, 0.5])


@given(st.lists(strided(FLOATS, bits=False), max_size=5), orders)
def test_norms_match_numpy_in_float64(tensors, p):
    values = np.concatenate([[0], *(x.double().flatten().numpy() for x in tensors)])
    norm = pl.global_norm(iter(tensors), "cpu", p=p)
    assert (norm.shape, norm.dtype) == ((), "float32")
    assert norm.item() == pytest.approx(np.linalg.norm(values, p), rel=1e-6)


def with_gradients(gradients):
    parameters = [torch.nn.Parameter(torch.empty_like(x)) for x in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    return [*parameters, torch.nn.Parameter(torch.ones(1))]


@given(
    st.lists(strided(["float32", "float64"], bits=False).filter(torch.numel), max_size=5),
    st.floats(0, 30),
    st.sampled_from([2.0, 1, "inf", 3]),
)
def test_clipping_matches_pytorch(gradients, max_norm, p):
    expected = copy.deepcopy(gradients)
    theirs = torch.nn.utils.clip_grad_norm_(with_gradients(expected), max_norm, p)
    ours = clip_grad_norm_(iter(with_gradients(gradients)), max_norm, p)
    torch.testing.assert_close(ours, theirs.float(), rtol=1e-4, atol=0)
    torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-30)


def test_clipping_has_pytorchs_signature():
    ours, theirs = (
        [(x.name, x.kind, x.default) for x in inspect.signature(clip).parameters.values()]
        for clip in (clip_grad_norm_, torch.nn.utils.clip_grad_norm_)
    )
    assert ours == theirs


def test_clipping_at_the_edges():
    [parameter, _] = with_gradients([torch.tensor([3.0, 4.0])])
    assert clip_grad_norm_([parameter, parameter], 1).item() == 5
    assert clip_grad_norm_(parameter, 9).item() == pytest.approx(1)
    parameter.grad = torch.tensor([math.inf, 4.0])
    assert clip_grad_norm_(parameter, 1).item() == math.inf
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(parameter, 1, error_if_nonfinite=True)
    assert parameter.grad.tolist() == [math.inf, 4]
    with pytest.warns(UserWarning, match="empty generator"):
        assert clip_grad_norm_((x for x in ()), 1).item() == 0
    with pytest.raises(ValueError, match=r"host_view\(\)"):
        pl.global_norm([pl.pin_empty(1)], "cpu")


def test_the_hook_refuses_any_other_state():
    for state in (None, torch.distributed.ProcessGroup(torch.distributed.HashStore(), 0, 1)):
        with pytest.raises(TypeError, match=r"group_from_torch\(\)"):
            all_reduce_hook(state, None)


def test_an_offloader_moves_views_but_not_shared_memory():
    state = pl.full((2, 2), 3, place="cpu")
    row = state[1]
    offloader = pl.Offloader()
    offloader.add("state", state)
    shared = torch.from_dlpack(row)
    with pytest.raises(RuntimeError, match="export"):
        offloader.offload("state", "pinned")
    shared += 1
    del shared
    offloader.offload(["state"], "pinned")
    assert row.place == "pinned"
    offloader.reload("state", stream=pl.Stream("cpu"))
    assert (state.place, state.tolist()) == ("cpu", [[3, 3], [4, 4]])
    with pytest.raises(ValueError, match=r"clone\(\)"):
        offloader.add("theirs", [torch.ones(2)])


def test_a_prefetcher_brings_each_layer_home_in_turn():
    layers = {f"layer {i}": pl.full(64, i, place="pinned") for i in range(3)}
    offloader = pl.Offloader()
    for name, weight in layers.items():
        offloader.add(name, weight, read_only=True, home="cpu")
    walk = pl.Prefetcher(offloader, layers, budget=1024)
    weights = list(layers.values())
    for _ in range(2):
        assert next(iter(walk)) == 0  # A loop that is left early.
        assert [(weights[i].place, weights[i][0].item()) for i in walk] == [
            ("cpu", i) for i in range(3)
        ]
        assert {weight.place for weight in weights} == {"pinned"}
