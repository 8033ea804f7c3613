"""What the ranks of test_state_ranks.py do."""

import contextlib
import itertools
import os
import resource
import time
import warnings
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

import paddle_lite as pl
from paddle_lite import _core, _state, _state_groups
from paddle_lite.torch import clip_grad_norm_, load_state, release_snapshot, save_state

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def net(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.Linear(5, 1))


def job(seed, wrap):
    model = wrap(net(seed))
    return {"model": model, "optimizer": torch.optim.AdamW(model.parameters())}


def sharded(model):
    return fully_shard(model, mesh=init_device_mesh("cpu", (SIZE,)))


def train(state, steps):
    for _ in range(steps):
        state["optimizer"].zero_grad()
        state["model"](torch.randn(8, 6)).square().mean().backward()
        clip_grad_norm_(state["model"].parameters(), 0.1)
        state["optimizer"].step()


def whole_tensors(state):
    model = getattr(state["model"], "module", state["model"])
    found = {f"model.{name}": tensor for name, tensor in model.named_parameters()}
    for name, parameter in model.named_parameters():
        for key, tensor in state["optimizer"].state[parameter].items():
            found[f"optimizer.state.{name}.{key}"] = tensor
    whole = {k: v.full_tensor() if isinstance(v, DTensor) else v for k, v in found.items()}
    return {name: tensor.detach().clone() for name, tensor in whole.items()}


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def save_and_resume(folder):
    first = job(0, sharded)
    torch.manual_seed(RANK)
    train(first, 2)
    expected = whole_tensors(first)
    if RANK == 0:
        torch.save(expected, folder / "expected.pt")
    save_state({**first, "random": torch.get_rng_state(), "seen": RANK, "step": 2}, folder / "ours")
    train(first, 2)

    second = job(1, sharded)
    rest = load_state(second, folder / "ours")
    assert (rest["seen"], rest["step"]) == (RANK, 2)
    torch.set_rng_state(rest["random"])
    train(second, 2)
    assert_equal(whole_tensors(second), whole_tensors(first))
    assert_equal(second["model"][1].running_var, first["model"][1].running_var)

    class Trainer:
        def __init__(self):
            self.parts, self.load_state_dict = job(1, sharded), print

        def state_dict(self):
            return {key: part.state_dict() for key, part in self.parts.items()}

    with pytest.raises(ValueError, match=r"state\['optimizer'\] is the state dict of a new opt"):
        load_state(Trainer(), folder / "ours")

    # PyTorch's reader takes our folder, and we take its writer's.
    parameters = dict(second["model"].named_parameters())
    moments = get_optimizer_state_dict(second["model"], second["optimizer"])["state"]
    theirs = {
        "model": {k: v.detach() for k, v in parameters.items()},
        "optimizer": {"state": moments},
    }
    dcp.load(theirs, storage_reader=dcp.HuggingFaceStorageReader(str(folder / "ours")))
    assert_equal(whole_tensors(second), expected)
    theirs["model"] = second["model"].state_dict()
    writer = dcp.HuggingFaceStorageWriter(str(folder / "theirs"), save_distributed=True)
    dcp.save(theirs, storage_writer=writer)


def resume_elsewhere(folder):
    expected = torch.load(folder / "expected.pt")
    for wrap in (sharded, nn.parallel.DistributedDataParallel):
        state = job(2, wrap)
        with pytest.raises(ValueError, match="'random', 'seen', 'model.1.running_mean'.*2 ranks"):
            load_state(state, folder / "ours")
        assert not state["optimizer"].state
        assert load_state(state, folder / "ours", per_rank="first")["seen"] == 0
        assert_equal(whole_tensors(state), expected)
        train(state, 1)

        state = job(3, wrap)
        assert load_state(state, folder / "theirs") == {}
        assert_equal(whole_tensors(state), expected)


def placements(folder):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("outer", "inner"))
    whole = torch.arange(56.0).view(8, 7)
    layouts = [
        [Shard(0), Shard(1)],
        [Shard(1), Shard(1)],
        [Replicate(), Shard(0)],
        [_StridedShard(0, split_factor=2), Shard(0)],
        [_StridedShard(0, split_factor=2), Replicate()],
    ]

    def spread(tensor, layout):
        return distribute_tensor(tensor.clone(), mesh, layout, src_data_rank=None)

    saved = {index: spread(whole, layout) for index, layout in enumerate(layouts)}
    # Each half of the ranks has another tensor under this name, as a pipeline's stages may.
    stage = distribute_tensor(whole + RANK // 2, mesh["inner"], [Shard(1)], src_data_rank=None)
    save_state({"all": saved, "stage": stage, f"only{RANK}": RANK}, folder / "state").wait()
    stored = pl.load(folder / "state", "cpu")
    for index in saved:
        assert_equal(torch.from_dlpack(stored[f"all.{index}"]), whole)
    for layout in layouts:
        target = {"all": {i: spread(whole * 0, layout) for i in saved}, "stage": stage * 0}
        assert load_state(target, folder / "state") == {f"only{RANK}": RANK}
        assert_equal(target["stage"].to_local(), stage.to_local())
        for tensor in target["all"].values():
            assert_equal(tensor.to_local(), spread(whole, layout).to_local())

    # Its copies are whole, whatever reads them.
    assert_equal(load_state({}, folder / "state")["stage"], whole + RANK // 2)
    first = load_state({}, folder / "state", per_rank="first", group="alone")
    assert_equal(first["stage"], whole)
    turned = distribute_tensor(whole * 0, mesh["inner"], [Shard(0)], src_data_rank=None)
    load_state({"stage": turned}, folder / "state")
    assert_equal(turned.full_tensor(), whole + RANK // 2)

    lonely = nn.Parameter(spread(whole, layouts[0]))
    lonely.grad = torch.ones_like(lonely) if RANK == 0 else None
    assert clip_grad_norm_([lonely], 100) == 4

    partial = DTensor.from_local(whole * (RANK // 2 + 1), mesh, [Partial(), Replicate()])
    with pytest.raises(TypeError, match=r"state\['p'\].*Partial"):
        save_state({"p": partial}, folder / "state")

    for order in (2, 1, float("inf")):
        gradients = [spread(whole, layout) for layout in layouts[:4]] + [partial.clone(), -whole]
        plain = [nn.Parameter(whole.clone()) for _ in gradients]
        for parameter, factor in zip(plain, (1, 1, 1, 1, 3, -1), strict=True):
            parameter.grad = whole * factor
        parameters = [nn.Parameter(torch.empty_like(gradient)) for gradient in gradients]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        expected = torch.nn.utils.clip_grad_norm_(plain, 2, order)
        torch.testing.assert_close(clip_grad_norm_(parameters, 2, order), expected)
        torch.testing.assert_close(gradients[1].full_tensor(), plain[1].grad)
        torch.testing.assert_close(gradients[4].full_tensor(), plain[4].grad)
        torch.testing.assert_close(gradients[5], plain[5].grad)


def stages(folder):
    """Each rank has some of the layers, under their names in the whole model."""
    names = ["0", "1", "3"]
    own = names[RANK::SIZE]
    whole = net(0)
    if not (folder / "state").exists():
        dist.barrier()
        save_state(
            {"model": nn.ModuleDict({n: whole.get_submodule(n) for n in own})}, folder / "state"
        )
    stage = nn.ModuleDict({name: net(1).get_submodule(name) for name in own})
    load_state({"model": stage}, folder / "state")
    assert_equal(stage.state_dict(), {k: v for k, v in whole.state_dict().items() if k[0] in own})


def failures(folder):
    path = folder / "state"
    with pytest.raises(FileNotFoundError):
        load_state({}, path)
    with pytest.raises((TypeError, ValueError), match=r"state\['x'\] is of type object"):
        save_state({"x": object() if RANK == 1 else 0}, path)
    state = {"w": torch.full((5_000_000,), RANK)}
    save_state(state, path).wait()
    with pytest.raises(ValueError, match="only one of them has found any"):
        load_state({}, path if RANK == 0 else folder / "absent")
    save_state({"own": torch.tensor(RANK)}, folder / f"alone{RANK}", group="alone")
    with pytest.raises(ValueError, match="different states"):
        load_state({}, folder / f"alone{RANK}")

    if RANK == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000_000, -1))
    with pytest.raises(OSError, match="shard-00002.*ulimit"):
        save_state(state, path).wait()
    if RANK == 0:
        with open(path / "shard-00002-model-00001-of-00001.safetensors", "r+b") as file:
            file.seek(20_000_000)
            file.write(b"\7")
    dist.barrier()
    with pytest.raises(ValueError, match="shard-00002.*damaged"):
        load_state(state, path)
    save_state({"last": torch.full((1_000_000,), RANK)}, path)


class Part:
    """On rank 0, Ctrl-C comes in the method that `interrupted` names."""

    def __init__(self, interrupted=None):
        self.interrupted = interrupted if RANK == 0 else None

    def state_dict(self):
        if self.interrupted == "state_dict":
            raise KeyboardInterrupt
        return {"value": 1}

    def load_state_dict(self, _):
        if self.interrupted == "load_state_dict":
            raise KeyboardInterrupt


def interrupts(folder):
    path = folder / "state"
    steps = itertools.count()

    def interrupted():
        return pytest.raises(KeyboardInterrupt if RANK == 0 else RuntimeError, match="^$|interrupt")

    def check_calls_pair():
        # Each rank gets back rank 0's step, which is its own only if the same calls met.
        step = next(steps)
        save_state({"part": Part(), "step": step}, path).wait()
        assert load_state({}, path, per_rank="first")["step"] == step
        dist.barrier()

    # Rank 0 never reaches the first call's set-up, where rank 1 waits.
    connect = mock.patch.object(_state_groups, "connect_group", side_effect=KeyboardInterrupt)
    with interrupted(), connect if RANK == 0 else contextlib.nullcontext():
        save_state({"step": -1}, path)
    check_calls_pair()

    # Rank 1 is still leaving a call that failed on both when rank 0 closes the group in the next.
    def fail_slowly(_state, _path, _per_rank, group, _rest):
        while RANK == 1 and not _core._is_closed(group):
            time.sleep(0.01)
        raise FileNotFoundError

    with pytest.raises(FileNotFoundError), mock.patch.object(_state, "_load", fail_slowly):
        load_state({}, path)
    with interrupted():
        save_state({"part": Part("state_dict"), "step": -1}, path)
    dist.barrier()
    check_calls_pair()

    with interrupted():
        load_state({"part": Part("load_state_dict")}, path)
    dist.barrier()
    check_calls_pair()

    # Rank 0 closes the group in a call that rank 1 has finished.
    def interrupt_late(delay):
        def load(*_):
            dist.barrier()
            if RANK == 0:
                time.sleep(delay)
                raise KeyboardInterrupt

        with contextlib.suppress(KeyboardInterrupt), mock.patch.object(_state, "_load", load):
            load_state({}, path)

    interrupt_late(0)
    dist.barrier()
    release_snapshot()
    check_calls_pair()
    interrupt_late(0.3)  # By then rank 1 waits in its next call.
    check_calls_pair()


def main(name, folder):
    warnings.simplefilter("ignore")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{folder}/store_{name}_{SIZE}"
    dist.init_process_group("gloo", store, world_size=SIZE, rank=RANK)
    globals()[name](Path(folder))
    dist.destroy_process_group()
