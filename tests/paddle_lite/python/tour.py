"""The Python face, beside PyTorch. Usage: python tour.py SCRATCH_FILE"""

import sys

import numpy as np
import torch

import paddle_lite as pl

weight = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
pl.save({"weight": weight}, sys.argv[1])  # any DLPack producer serves as a tensor
loaded = pl.load(sys.argv[1], place="cpu")["weight"]
assert loaded.shape == (2, 3) and torch.equal(torch.from_dlpack(loaded), weight)

staging = pl.pin_empty((2, 3), dtype="float32")
staging.copy_(weight)
assert np.from_dlpack(staging.host_view())[1, 2] == 5
assert pl.memory_stats("pinned").allocated >= 24

gradients = [torch.tensor([3.0, -4.0]), torch.empty(0)]
assert pl.global_norm((g for g in gradients), place="cpu", p=float("inf")).item() == 4
assert pl.clip_by_global_norm(gradients, max_norm=1.0, place="cpu").item() == 5
assert torch.allclose(gradients[0], torch.tensor([0.6, -0.8]))

world = pl.ProcessGroup.from_environment()  # one rank when no launcher started it
total = torch.ones(2)
world.all_reduce(total, op="sum")
assert total[0] == world.size
