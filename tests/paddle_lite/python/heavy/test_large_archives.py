"""Zip archives past the limits of the original format."""

import numpy as np
import torch

import paddle_lite as pl


def test_past_4_gib(tmp_path):
    large = torch.arange(2**29 + 5)
    path = tmp_path / "model.bin"
    torch.save({"large": large, "after": torch.arange(3.0)}, path)
    reader = pl.CheckpointReader(path)
    assert reader.read("after", "cpu").tolist() == [0, 1, 2]
    assert torch.equal(torch.from_dlpack(reader.read("large", "cpu")), large)
    assert reader.map("large")[-1].item() == 2**29 + 4
    path.unlink()


def test_past_65_535_members(tmp_path):
    np.savez(tmp_path / "many.npz", **{str(i): np.int32(i) for i in range(70_000)})
    loaded = pl.load(tmp_path / "many.npz", "cpu")
    assert len(loaded) == 70_000 and all(int(name) == x.item() for name, x in loaded.items())
