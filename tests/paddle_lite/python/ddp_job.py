"""Ten steps with our hook and clipping, beside Gloo's and PyTorch's. torchrun starts it.

Usage: ddp_job.py DEVICE HOW, where HOW is "environment" or a backend for group_from_torch.
"""

import copy
import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import paddle_lite as pl
from paddle_lite.torch import all_reduce_hook, clip_grad_norm_, group_from_torch

device, how = sys.argv[1:]
dist.init_process_group("gloo")
if how == "environment":
    group = pl.ProcessGroup.from_environment(timeout=120)
else:
    group = group_from_torch(timeout=120, backend=how)

torch.manual_seed(0)
layers = [torch.nn.Linear(32, 256), torch.nn.Tanh(), torch.nn.Linear(256, 256), torch.nn.Tanh()]
start = torch.nn.Sequential(*layers, torch.nn.Linear(256, 4)).to(device)
calls = 0


def counting_hook(group, bucket):
    global calls
    calls += 1
    return all_reduce_hook(group, bucket)


def train(clip, hook=None):
    model = DistributedDataParallel(copy.deepcopy(start), bucket_cap_mb=0.01)
    if hook:
        model.register_comm_hook(group, hook)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    random = torch.Generator().manual_seed(dist.get_rank())
    norms = []
    for _ in range(10):
        x = torch.randn(16, 32, generator=random).to(device)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), x[:, :4]).backward()
        norms.append(clip(model.parameters(), 1.5))
        optimizer.step()
    return torch.stack(norms), torch.nn.utils.parameters_to_vector(model.parameters()).detach()


expected = train(torch.nn.utils.clip_grad_norm_)
for hook in (all_reduce_hook, counting_hook):
    ours = train(clip_grad_norm_, hook)
    torch.testing.assert_close(ours, expected)
assert calls > 10, "There should be several buckets."
assert expected[0].min() < 1.5 < expected[0].max(), "Only some steps should clip."
error = (ours[1] - expected[1]).abs().max()
sys.stdout.write(f"rank {group.rank} matches by {group.backend(device)} within {error:.1e}\n")
dist.destroy_process_group()
