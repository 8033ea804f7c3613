"""Trains distilgpt2 under FSDP2, and saves or resumes it. test_resume.py runs this on each rank."""

import hashlib
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from transformers import AutoConfig, AutoModelForCausalLM

from paddle_lite.torch import clip_grad_norm_, load_state, save_state

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def job(source, pretrained):
    if pretrained:
        model = AutoModelForCausalLM.from_pretrained(source)
    else:
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(source))
    assert model.config.resid_pdrop > 0
    mesh = init_device_mesh("cpu", (SIZE,))
    for part in (*model.train().transformer.h, model):
        fully_shard(part, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer)
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}


def train(state, steps):
    losses = []
    for _ in range(steps):
        tokens = torch.randint(50257, (1, 16))
        state["optimizer"].zero_grad()
        loss = state["model"](tokens, labels=tokens).loss
        loss.backward()
        losses += [loss.item(), clip_grad_norm_(state["model"].parameters(), 1).item()]
        state["optimizer"].step()
        state["scheduler"].step()
    return losses


def digest(state):
    """Of every whole weight and of the optimizer's state for it."""
    total = hashlib.sha256()
    for parameter in state["model"].parameters():
        for _, tensor in sorted({"": parameter, **state["optimizer"].state[parameter]}.items()):
            whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
            total.update(whole.detach().contiguous().numpy().tobytes())
    return total.hexdigest()


def as_pytorch_names_it(state):
    moments = get_optimizer_state_dict(state["model"], state["optimizer"])["state"]
    return {"model": state["model"].state_dict(), "optimizer": {"state": moments}}


def save(source, folder):
    state = job(source, pretrained=True)
    torch.manual_seed(RANK)
    train(state, 2)
    saved = digest(state)
    writer = dcp.HuggingFaceStorageWriter(str(folder / "theirs"), save_distributed=True)
    theirs = as_pytorch_names_it(state)
    theirs["model"]["lm_head.weight"] = theirs["model"][
        "lm_head.weight"
    ].clone()  # It takes no ties.
    dcp.save(theirs, storage_writer=writer)
    save_state({**state, "random": torch.default_generator, "step": 2}, folder / "ours")
    return {"saved": saved, "losses": train(state, 2), "later": digest(state)}


def resume(source, folder):
    state = job(source, pretrained=False)
    per_rank = "own" if SIZE == 2 else "first"
    rest = load_state(
        {**state, "random": torch.default_generator}, folder / "ours", per_rank=per_rank
    )
    assert rest == {"step": 2}
    results = {"saved": digest(state), "losses": train(state, 2), "later": digest(state)}
    reader = dcp.HuggingFaceStorageReader(str(folder / "ours"))
    dcp.load(as_pytorch_names_it(state), storage_reader=reader)
    results["by their reader"] = digest(state)
    train(state, 1)
    load_state({"model": state["model"], "optimizer": state["optimizer"]}, folder / "theirs")
    return results | {"from their writer": digest(state)}


def main(name, source, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    store = f"file://{folder}/store_{name}_{SIZE}"
    dist.init_process_group("gloo", store, world_size=SIZE, rank=RANK)
    print(json.dumps(globals()[name](source, Path(folder))))
    dist.destroy_process_group()
