"""What needs large packages, a download or torchrun. .ci/full runs it."""

import os

import pytest
import safetensors.torch
import torch
from huggingface_hub import snapshot_download
from processes import run_ddp_job, run_torchrun, started
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import paddle_lite as pl

WITH_PADDLE = """
    theirs = paddle.to_tensor([3.0, 4.0], stop_gradient=False)
    assert pl.clip_by_global_norm([theirs], 1, theirs.place).item() == 5
    assert paddle.allclose(theirs, paddle.to_tensor([0.6, 0.8]))
    for place in ("cpu", "pinned"):
        for dtype in (paddle.bool, paddle.int64, paddle.bfloat16, paddle.float32):
            ours = pl.zeros((2, 3), dtype, place=place).transpose(0, 1)
            view = paddle.from_dlpack(ours)
            ours[2].fill_(1)
            assert (view.dtype, view.data_ptr()) == (dtype, ours.data_ptr())
            assert view.astype("float32").tolist() == [[0, 0], [0, 0], [1, 1]]
            assert pl.from_dlpack(view).data_ptr() == ours.data_ptr()
    import pytest
    for share in (lambda x: x, pl.from_dlpack):
        saved = paddle.full([2], 2.0)
        operand = share(saved)
        loss = (theirs * saved).sum()
        pl.clip_by_global_norm([operand], 1, "cpu")
        with pytest.raises(RuntimeError, match="inplace"):
            loss.backward()
    pl.set_flag("fraction_of_cpu_memory_to_use", 0.5)
    assert list(paddle.get_flags("FLAGS_fraction_of_cpu_memory_to_use").values()) == [1]
"""
WITH_TORCH = """
    torch.from_dlpack(ours).fill_(2)
    assert view.sum() == 12
"""


@pytest.mark.parametrize(
    "order",
    [
        "paddle_lite as pl, paddle",
        "paddle, paddle_lite as pl",
        "paddle_lite as pl, torch, paddle",
        "torch, paddle, paddle_lite as pl",
    ],
)
def test_it_shares_with_paddle_in_any_import_order(order):
    code = f"    import {order}" + WITH_PADDLE + (WITH_TORCH if "torch" in order else "")
    with started(code, 1) as [process]:
        _, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors


def test_transformers_runs_on_our_memory():
    folder = snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["*.json", "merges.txt", "model.safetensors"]
    )
    loaded = pl.load(os.path.join(folder, "model.safetensors"), place="cpu")
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    weights = {name: torch.from_dlpack(tensor) for name, tensor in loaded.items()}
    model.load_state_dict(weights, strict=False, assign=True)
    model.tie_weights()
    for name, parameter in model.named_parameters():
        assert parameter.data_ptr() == loaded[name].data_ptr(), name

    tokens = AutoTokenizer.from_pretrained(folder)("A tensor lives in", return_tensors="pt")
    with torch.no_grad():
        expected = AutoModelForCausalLM.from_pretrained(folder)(**tokens).logits
        assert torch.equal(model.eval()(**tokens).logits, expected)


def test_the_state_of_a_mapped_model_reads_back_identical(tmp_path):
    state = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").state_dict()
    assert any(tensor.data_ptr() % tensor.itemsize for tensor in state.values())
    path = tmp_path / "model.safetensors"
    pl.save(state, path)
    ours = {name: torch.from_dlpack(tensor) for name, tensor in pl.load(path, "cpu").items()}
    for loaded in (ours, safetensors.torch.load_file(path)):
        torch.testing.assert_close(loaded, dict(state), rtol=0, atol=0)


def test_a_group_forms_after_a_restart():
    assert run_torchrun("restart_job.py", restarts=1) == "the sum is 2.0\n" * 2


@pytest.mark.parametrize(
    ("how", "backend"), [("environment", "symmetric"), ("callbacks", "callbacks")]
)
def test_training_matches_gloo_and_pytorchs_clipping(how, backend):
    output = run_ddp_job("cpu", how)
    print(output)
    assert output.count(f"matches by {backend}") == 2
