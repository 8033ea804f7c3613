"""Tensors whose address is no multiple of their element's size, as in a mapped checkpoint."""

import pytest
import safetensors.torch
import torch

import paddle_lite as pl


def unaligned(values):
    memory = bytearray(b"\0" + values.view(torch.uint8).numpy().tobytes())
    tensor = torch.frombuffer(memory, dtype=values.dtype, offset=1).view(values.shape)
    assert tensor.data_ptr() % values.itemsize != 0
    return tensor


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_every_call_takes_them(dtype, tmp_path):
    values = torch.arange(35).reshape(5, 7).to(dtype)
    tensor = unaligned(values)
    pl.save({"dense": tensor, "strided": tensor.T}, tmp_path / "file")
    saved = safetensors.torch.load_file(tmp_path / "file")
    assert torch.equal(saved["dense"], values) and torch.equal(saved["strided"], values.T)
    assert pl.from_dlpack(tensor.T).to(dtype="int32").tolist() == values.T.tolist()

    pl.ProcessGroup.from_environment().all_gather(tensor, unaligned(values * 2))
    pl.from_dlpack(tensor)[:, 1].fill_(3)
    values *= 2
    values[:, 1] = 3
    norm = pl.clip_by_global_norm([tensor], 1, "cpu").item()
    assert norm == pytest.approx(values.double().norm().item())
    torch.testing.assert_close(torch.from_dlpack(pl.from_dlpack(tensor).clone()), values / norm)
