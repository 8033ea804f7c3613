"""What each rank does in test_backend.py. Expected values come from one process's arithmetic."""

import functools
import os
import signal
import threading
import time
import warnings
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

import paddle_lite.torch as plt

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
RANKS = range(SIZE)
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
Op = dist.ReduceOp


def values(rank, *shape, to=0):
    generator = torch.Generator().manual_seed(rank * 100 + to)
    return torch.randint(1, 9, shape, generator=generator)


def check_reductions():
    all_values = torch.stack([values(rank, SIZE * 2, 3) for rank in RANKS])
    bits = functools.reduce
    for op, expected in [
        (Op.SUM, all_values.sum(0)),
        (Op.AVG, all_values.double().mean(0)),
        (Op.MIN, all_values.amin(0)),
        (Op.MAX, all_values.amax(0)),
        (Op.PRODUCT, all_values.prod(0)),
        (Op.BAND, bits(torch.bitwise_and, all_values)),
        (Op.BOR, bits(torch.bitwise_or, all_values)),
        (Op.BXOR, bits(torch.bitwise_xor, all_values)),
        (dist._make_nccl_premul_sum(0.5), all_values.double().sum(0) / 2),
    ]:
        mine = all_values[RANK].to(expected.dtype)
        total = mine.T.clone(memory_format=torch.contiguous_format).T
        dist.all_reduce(total, op)
        assert_close(total, expected)
        total = mine.clone()
        dist.reduce(total, 1, op)
        assert_close(total, expected if RANK == 1 else mine)
        share = mine.new_empty(3, 2).T
        dist.reduce_scatter_tensor(share, mine, op)
        assert_close(share, expected.chunk(SIZE)[RANK])
        rows = [0, *[2] * (SIZE - 2), 4]
        share = mine.new_empty(rows[RANK], 3)
        dist.reduce_scatter(share, list(mine.split(rows)), op)
        assert_close(share, expected.split(rows)[RANK])


def check_movements():
    uneven = [values(rank, rank, 2) for rank in RANKS]
    found = [torch.empty_like(it) for it in uneven]
    dist.all_gather(found, uneven[RANK])
    assert_close(found, uneven)
    stacked = torch.empty(SIZE)
    dist.all_gather_into_tensor(stacked, torch.tensor(float(RANK)))
    assert stacked.tolist() == list(RANKS)

    even = [values(rank, 2, 2) for rank in RANKS]
    found = [torch.empty_like(it) for it in even] if RANK == 1 else None
    dist.gather(even[RANK], found, 1)
    assert_close(found, even if RANK == 1 else None)
    mine = torch.empty_like(even[0]).T
    dist.scatter(mine, found, 1)
    assert_close(mine, even[RANK])
    dist.broadcast(mine, SIZE - 1)
    assert_close(mine, even[-1])

    def part(source, to):
        return values(source, (source + 2 * to) % 3, 2, to=to)

    sent, expected = [part(RANK, to) for to in RANKS], [part(source, RANK) for source in RANKS]
    found = [torch.empty_like(it) for it in expected]
    dist.all_to_all(found, sent)
    assert_close(found, expected)
    joined = torch.empty_like(torch.cat(expected))
    dist.all_to_all_single(joined, torch.cat(sent), [*map(len, expected)], [*map(len, sent)])
    assert_close(joined, torch.cat(expected))

    objects = [None] * SIZE
    dist.all_gather_object(objects, {"rank": "x" * RANK})
    assert objects == [{"rank": "x" * rank} for rank in RANKS]
    got = [None]
    dist.scatter_object_list(got, objects if RANK == 0 else None, 0)
    assert got == [objects[RANK]]


def check_messages():
    # Far more than any buffer holds, and received in the other order of tags.
    sent = [torch.full((300_000,), RANK * 10 + tag) for tag in range(3)]
    received = [torch.empty_like(it) for it in sent]
    works = [dist.isend(sent[tag], NEXT, tag=tag) for tag in range(3)]
    works += [dist.irecv(received[tag], PREVIOUS, tag=tag) for tag in (2, 1, 0)]
    dist.barrier()
    for work in works:
        work.wait()
    assert [set(it.tolist()) for it in received] == [{PREVIOUS * 10 + tag} for tag in range(3)]

    # Those that are alike keep their order.
    received = torch.zeros(2, 20).T
    operations = [dist.P2POp(dist.isend, torch.full((2,), float(i)), NEXT) for i in range(20)]
    operations += [dist.P2POp(dist.irecv, row, PREVIOUS) for row in received]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    assert received[:, 1].tolist() == list(range(20))


def check_subgroups():
    pair = dist.new_group([0, SIZE - 1])
    if RANK in (0, SIZE - 1):
        tensor = torch.tensor([RANK + 1])
        dist.all_reduce(tensor, group=pair)
        dist.broadcast(tensor, SIZE - 1, group=pair)
        assert tensor.item() == SIZE + 1
        dist.destroy_process_group(pair)


def calls(folder):
    for check in (check_reductions, check_movements, check_messages, check_subgroups):
        check()
    # Only the size must agree, and the group's short forms work too.
    total = torch.ones([4] if RANK else [2, 2]).t()
    dist.group.WORLD.allreduce(total).wait()
    dist.group.WORLD.allreduce([total.add_(RANK)], Op.MIN).wait()
    dist.group.WORLD.broadcast(total.add_(RANK), 1).wait()
    assert total.flatten().tolist() == [SIZE + 1] * 4
    with torch.inference_mode():
        found = [torch.empty(1) for _ in RANKS]
        dist.all_gather(found, torch.ones(1), async_op=True).wait()
    assert found == [1] * SIZE
    # As with Gloo, autograd does not hear of the write.
    saved = torch.ones(1, requires_grad=True).exp()
    dist.all_reduce(saved.detach())
    saved.backward()


def overlap(folder):
    """Rank 1 calls only once rank 0 has gone on past its own call, which never waits for it."""
    tensor = torch.ones(3)
    if RANK == 1:
        wait_for(folder / "called")
        dist.all_reduce(tensor)
        (folder / "reduced").touch()
    else:
        work = dist.all_reduce(tensor, async_op=True)
        assert not work.get_future().done()
        with pytest.raises(RuntimeError, match="timed out"):
            work.wait(timedelta(milliseconds=10))
        (folder / "called").touch()
        wait_for(folder / "reduced")
        assert work.get_future().wait()[0].tolist() == [2] * 3

    # A callback may wait for a later call.
    if RANK == 1:
        wait_for(folder / "chained")
    first, second = (dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2))
    both = first.then(lambda done: done.value()[0] + second.wait()[0])
    (folder / "chained").touch()
    assert both.wait() == 4

    for tag in range(100):
        if tag % 2 == RANK:
            assert dist.recv(tensor, tag=tag) == NEXT
        else:
            dist.send(tensor, NEXT, tag=tag)
    assert threading.active_count() < 20

    # A receive's timeout starts with the wait for it.
    dist.barrier()
    group = dist.new_group(timeout=timedelta(seconds=2))
    early = dist.irecv(tensor, NEXT, group)
    time.sleep(2.2)
    dist.barrier()
    dist.send(torch.full((3,), 7.0), NEXT, group)
    early.wait()
    assert tensor.tolist() == [7] * 3
    dist.barrier()
    with pytest.raises(RuntimeError, match="timed out after 2 s waiting for rank . in recv"):
        dist.recv(tensor, NEXT, group)


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def make_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 3))


def train(model, ranks):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(3):
        for rank in ranks:
            (model(values(rank, 4, 5, to=step) / 9).square().mean() / len(ranks)).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def training(folder):
    # These take seconds, which the other jobs are spared.
    import torch.distributed.checkpoint as dcp
    from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor

    expected = train(make_model(), RANKS).state_dict()
    parallel = torch.nn.parallel.DistributedDataParallel(make_model())
    assert_close(train(parallel, [RANK]).module.state_dict(), expected)

    # This hook makes calls in its futures' callbacks, while the next buckets' are being made.
    torch.manual_seed(0)
    layers = torch.nn.Sequential(
        torch.nn.Linear(5, 32), *(torch.nn.Linear(32, 32) for _ in range(8))
    )
    parallel = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.001)
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
    parallel.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    for _ in range(4):
        train(parallel, [RANK])
    replicas = [None] * SIZE
    dist.all_gather_object(replicas, layers.state_dict())
    assert_close(replicas[RANK], replicas[0], atol=0, rtol=0)

    parallel = torch.nn.parallel.DistributedDataParallel(make_model(), find_unused_parameters=True)
    with parallel.join():
        for _ in range(RANK + 1):
            parallel(torch.ones(5)).sum().backward()

    for mesh in (
        init_device_mesh("cpu", (SIZE,)),
        init_device_mesh("cpu", (2, SIZE // 2), mesh_dim_names=("replicas", "shards")),
    ):
        sharded = make_model()
        for module in (sharded[0], sharded[2], sharded):
            fully_shard(module, mesh=mesh)
        state = train(sharded, [RANK]).state_dict()
        assert_close({name: it.full_tensor() for name, it in state.items()}, expected)

    dcp.async_save(state, checkpoint_id=folder / "theirs").result()
    loaded = {name: torch.zeros_like(it) for name, it in expected.items()}
    dcp.load(loaded, checkpoint_id=folder / "theirs")
    assert_close(loaded, expected)
    plt.save_state({"model": sharded}, folder / "ours").wait()
    assert_close(plt.load_state({}, folder / "ours")["model"], dict(expected))

    whole = values(0, 5, 6).float()
    tensor = distribute_tensor(whole + RANK, mesh, [Shard(0), Shard(1)])
    for placements in ([Shard(1), Shard(0)], [Replicate(), Shard(0)]):
        assert_close(tensor.redistribute(mesh, placements).full_tensor(), whole)
    product = tensor @ distribute_tensor(whole.T, mesh, [Replicate(), Shard(0)])
    assert product.placements[1] == Partial()
    assert_close(product.redistribute(mesh, [Shard(0)] * 2).full_tensor(), whole @ whole.T)


def failures(folder):
    tensor = torch.ones(2)
    for bad, why in [(tensor.to_sparse(), "sparse"), (tensor.long(), "cannot average int64")]:
        with pytest.raises(dist.DistBackendError, match=why):
            dist.all_reduce(bad if RANK == 1 else tensor, Op.AVG)
    dist.all_reduce(tensor)
    assert tensor.tolist() == [SIZE] * 2

    group = dist.new_group()
    work = dist.all_reduce(torch.ones(RANK + 1), group=group, async_op=True)
    with pytest.raises(RuntimeError, match=r"float32\[1\].*rank 1 called.*float32\[2\]"):
        work.get_future().wait()

    model = torch.nn.parallel.DistributedDataParallel(make_model())
    if RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="Rank 1 ended"):
        model(torch.ones(5)).sum().backward()


def unmatched(folder):
    """Each rank ends with a receive that no rank will ever match, and leaves no thread."""
    work = dist.irecv(torch.ones(1), NEXT)
    dist.barrier()
    dist.destroy_process_group()
    with pytest.raises(RuntimeError, match="rank [01]|Rank [01]"):
        work.wait()
    assert threading.active_count() == 1
    dist.init_process_group("paddle_lite", f"file://{folder}/again", world_size=SIZE, rank=RANK)
    dist.irecv(torch.ones(1), NEXT)
    raise SystemExit


def main(name, folder, backend="paddle_lite"):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    store = f"file://{folder}/store"
    dist.init_process_group(backend, store, timedelta(seconds=60), SIZE, RANK)
    globals()[name](Path(folder))
    dist.destroy_process_group()
