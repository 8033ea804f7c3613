import signal
import time
from pathlib import Path

import pytest
from processes import run_ranks, started

PRELUDE = """
    import numpy as np, paddle_lite as pl, sys
    def error_of(call):
        try:
            call()
        except Exception as error:
            return f"{type(error).__name__}: {error}"
"""

COLLECTIVES = """
    inputs = np.random.default_rng(0).integers(99, size=(world.size, 2, 6)).astype("f")
    reductions = dict(sum=np.sum, average=np.mean, min=np.min, max=np.max, product=np.prod)
    for op, reduce in reductions.items():
        mine = inputs[world.rank].copy()
        world.all_reduce(mine.T, op)
        assert np.allclose(mine, reduce(inputs, axis=0), rtol=1e-6), op
    mine = inputs[world.rank].copy()
    world.reduce(mine, root=1, op="max")
    assert (mine == (inputs.max(0) if world.rank == 1 else inputs[world.rank])).all()
    world.broadcast(mine, root=1)
    assert (mine == inputs.max(0)).all()
    joined = pl.empty((2, 6 * world.size), place="cpu")
    world.all_gather(joined, inputs[world.rank], dim=1)
    assert joined.tolist() == np.hstack(inputs).tolist()
    part = np.empty((2, 6 // world.size), "f")
    world.reduce_scatter(part, inputs[world.rank], dim=-1)
    assert (part == np.hsplit(inputs.sum(0), world.size)[world.rank]).all()
    lengths = [rank % 2 * 2 for rank in range(world.size)]
    uneven = [np.full(length, rank) for rank, length in enumerate(lengths)]
    joined = np.zeros(sum(lengths), int) if world.rank == 1 else None
    world.gather(joined, uneven[world.rank], 1, output_parts=lengths)
    assert world.rank != 1 or (joined == np.concatenate(uneven)).all()
    back = np.zeros_like(uneven[world.rank])
    world.scatter(back, joined, 1, input_parts=lengths)
    assert (back == uneven[world.rank]).all()
    row = np.arange(world.size) + 10 * world.rank
    world.all_to_all(row, row)
    assert (row == np.arange(world.size) * 10 + world.rank).all()
    if world.rank == 1:
        world.send(row, 0, tag=5)
    if world.rank == 0:
        assert world.recv(row, 1, tag=5) == 1 and row[0] == 1
    norm = pl.global_norm([inputs[world.rank]], "cpu", groups=[world], replicated=[inputs[0]])
    assert np.isclose(norm.item(), np.linalg.norm([*inputs, inputs[0]]))
    assert pl.global_norm([np.ones(1)], "cpu", p=1, groups=iter([world])).item() == world.size
    if world.rank in (0, 1):
        pair = world.subgroup([1, 0])
        order = np.empty(2, int)
        pair.all_gather(order, np.array([world.rank]))
        assert order.tolist() == [1, 0] and pair.rank == 1 - world.rank
    world.barrier()
    print(world, world.backend("cpu"))
"""

WORLD = """
    world = pl.ProcessGroup.from_environment(timeout=60)
"""


def test_collectives_match_numpy():
    outputs = run_ranks(PRELUDE + WORLD + COLLECTIVES, 3)
    assert outputs == [f"ProcessGroup(rank={rank}, size=3) symmetric\n" for rank in range(3)]


def join_pytorch(folder):
    return f"""
    import os, torch.distributed as dist
    from paddle_lite.torch import group_from_torch
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", "file://{folder}/store", world_size=size, rank=rank)
    """


def test_a_group_from_pytorch_carries_them_over_gloo(tmp_path):
    world = """
    assert group_from_torch().backend("cpu") == "symmetric"
    world = group_from_torch(timeout=60, backend="callbacks")
    """
    outputs = run_ranks(PRELUDE + join_pytorch(tmp_path) + world + COLLECTIVES, 2)
    assert outputs == [f"ProcessGroup(rank={rank}, size=2) callbacks\n" for rank in range(2)]


def test_one_ranks_bad_argument_reaches_all_and_the_group_lives():
    code = """
    x = np.ones(1)
    print(error_of(lambda: world.all_reduce([x, None][world.rank])))
    print(error_of(lambda: world.all_reduce(x, ["sum", "mean"][world.rank])))
    print(error_of(lambda: pl.global_norm([x], ["cpu", "moon"][world.rank], groups=[world])))
    world.all_reduce(x)
    print(x)
    """
    first, second = (out.splitlines() for out in run_ranks(PRELUDE + WORLD + code, 2))
    assert second[0].startswith("TypeError: Expected a tensor")
    assert second[1].startswith("ValueError: 'mean' is not a reduction")
    for theirs, own in zip(first[:3], second[:3], strict=True):
        assert theirs == "ValueError: Rank 1 refused the call: " + own.partition(": ")[2]
    assert first[3] == second[3] == "[2.]"


def test_a_bad_tensor_reaches_the_other_end_of_a_message():
    code = """
    print(error_of(lambda: world.send("x", 1) if world.rank == 0 else world.recv(np.ones(1), None)))
    world.barrier()
    """
    first, second = run_ranks(PRELUDE + WORLD + code, 2)
    assert second == "ValueError: Rank 0 refused the call: " + first.removeprefix("TypeError: ")


def test_an_argument_of_the_wrong_type_reaches_all():
    code = """
    x, wide, group = np.ones(1), np.ones(2), dict(groups=[world])
    clip = dict(tensors=[x], max_norm=9, place="cpu", **group)
    for call, good, bad in [
        (world.all_reduce, dict(tensor=x), dict(stream=0, op=None)),
        (world.reduce, dict(tensor=x, root=0), dict(root=None, op=None, stream=0)),
        (world.broadcast, dict(tensor=x, root=0), dict(root=2**40, stream=0)),
        (world.all_gather, dict(output=wide, input=x), dict(dim=0.0, stream=0)),
        (world.reduce_scatter, dict(output=x, input=wide), dict(dim=None, op=None, stream=0)),
        (pl.global_norm, dict(tensors=[x], place="cpu", **group), dict(tensors=None, p="2")),
        (pl.clip_by_global_norm, clip, dict(max_norm=None, place=None, replicated=None, stream=0)),
    ]:
        for name, value in bad.items():
            print(error_of(lambda: call(**good | ({name: value} if world.rank else {}))))
    world.all_reduce(x)
    print(x)
    """
    first, second = (out.splitlines() for out in run_ranks(PRELUDE + WORLD + code, 2))
    assert first.pop() == second.pop() == "[2.]" and len(first) == 18
    assert second[0].startswith("TypeError: stream must be a paddle_lite.Stream or None, not int")
    assert first == ["ValueError: Rank 1 refused the call: " + x.partition(": ")[2] for x in second]


def test_a_call_that_fits_no_signature_reaches_all():
    code = """
    x, wide, group = np.ones(1), np.ones(2), dict(groups=[world])
    def check(good, bad):
        print(error_of(bad if world.rank else good), flush=True)
    for call, arguments, keywords in [
        (world.all_reduce, [x], {}),
        (world.reduce, [x, 0], {}),
        (world.broadcast, [x, 0], {}),
        (world.all_gather, [wide, x], {}),
        (world.reduce_scatter, [x, wide], {}),
        (world.barrier, [], {}),
        (world.subgroup, [[0, 1]], {}),
        (pl.global_norm, [[x], "cpu"], group),
        (pl.clip_by_global_norm, [[x], 9, "cpu"], group),
    ]:
        good = lambda: call(*arguments, **keywords)
        check(good, lambda: call(*arguments, **keywords, async_op=True))
        check(good, lambda: call(*arguments, 1, 2, **keywords))
        if arguments and call.__name__ != "subgroup":
            check(good, lambda: call(*arguments[:-1], **keywords))
    check(lambda: world.all_reduce(x), lambda: world.all_reduce(x, tensor=x))
    good = lambda: pl.global_norm([x], "cpu", **group)
    for keywords in (dict(groups=world), dict(group=world), dict(groups=[world, None])):
        check(good, lambda: pl.global_norm([x], "cpu", **keywords))
    check(good, lambda: pl.global_norm([x], "cpu", 2, [world]))
    world.all_reduce(x)
    print(x)
    """
    world = WORLD.replace("60", "20")
    first, second = (out.splitlines() for out in run_ranks(PRELUDE + world + code, 2))
    assert first.pop() == second.pop() == "[2.]" and len(first) == 30
    assert all(line.startswith("TypeError") for line in second) and "async_op" in second[0]
    assert first == ["ValueError: Rank 1 refused the call: " + x.partition(": ")[2] for x in second]


def test_an_interrupt_while_arguments_are_read_closes_the_group():
    code = """
    def interrupted():
        raise KeyboardInterrupt
        yield
    for tensors in (interrupted() if world.rank else [], []):
        try:
            print(error_of(lambda: pl.global_norm(tensors, "cpu", groups=[world])))
        except KeyboardInterrupt:
            pass
    """
    lines = "".join(run_ranks(PRELUDE + WORLD + code, 2)).splitlines()
    assert ["Rank 1 was interrupted" in line for line in lines] == [True] * 3


@pytest.mark.parametrize("backend", ["symmetric", "callbacks"])
def test_a_signal_handler_cannot_reenter_a_group(tmp_path, backend):
    gloo = """
    world = group_from_torch(timeout=60, backend="callbacks")
    """
    code = f"""
    import os, signal, time
    x, y = np.full(4, 1.0 + world.rank), np.full(4, 100.0)
    def handler(*_):
        for call in (
            lambda: world.all_reduce(y),
            lambda: world.all_reduce(None),
            world.barrier,
            lambda: world.subgroup([0]),
            lambda: pl.global_norm(y, "cpu", groups=[world]),
        ):
            print(error_of(call))
        print(pl.global_norm(y, "cpu").item())
        os.mkdir("{tmp_path}/go")
    if world.rank == 0:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
    while world.rank == 1 and not os.path.exists("{tmp_path}/go"):
        time.sleep(0.01)
    world.all_reduce(x)
    world.all_reduce(y)
    print(x[0], y[0])
    """
    world = WORLD if backend == "symmetric" else join_pytorch(tmp_path) + gloo
    first, second = (out.splitlines() for out in run_ranks(PRELUDE + world + code, 2))
    assert first[5:] == ["200.0", "3.0 200.0"] and second == ["3.0 200.0"]
    assert all(line.startswith("RuntimeError") and "Set a flag" in line for line in first[:5])


def test_a_missing_rank_times_out():
    code = """
    print(error_of(lambda: pl.ProcessGroup.from_environment(timeout=0.05)))
    """
    with started(PRELUDE + code, 2, ranks=[0]) as [process]:
        assert process.communicate(timeout=60)[0].startswith("TimeoutError: Rank 1 did not join")


def interrupt(process):
    """Sends Ctrl-C once the process has said that it is about to wait, and has gone to sleep."""
    assert process.stdout.readline() == "waiting\n"
    while Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2][0] not in "SZ":
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    process.wait(timeout=30)
    assert process.stderr.read().split()[-1] == "KeyboardInterrupt"


# A shell's background job starts with SIGINT ignored.
ANSWER_CTRL_C = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.mark.parametrize("rank", [0, 1])
def test_ctrl_c_ends_the_wait_for_a_group(rank):
    code = """
    print("waiting", flush=True)
    pl.ProcessGroup.from_environment()
    """
    with started(PRELUDE + ANSWER_CTRL_C + code, 2, ranks=[rank]) as [process]:
        interrupt(process)


def test_ctrl_c_ends_a_collective_and_tells_the_others():
    code = """
    x = np.ones(1)
    if world.rank == 0:
        print("waiting", flush=True)
        world.all_reduce(x)
    input()
    print(error_of(lambda: (world.all_reduce(x), world.barrier())))
    """
    with started(PRELUDE + ANSWER_CTRL_C + WORLD + code, 2) as [first, second]:
        interrupt(first)
        assert "Rank 0 was interrupted" in second.communicate("\n", timeout=60)[0]


def test_other_threads_run_while_one_waits(tmp_path):
    code = f"""
    import os, threading, time
    if world.rank == 0:
        # The timer needs the GIL, which the main thread would not give up by itself.
        sys.setswitchinterval(1000)
        threading.Timer(0.1, os.mkdir, ["{tmp_path}/go"]).start()
    else:
        while not os.path.exists("{tmp_path}/go"):
            time.sleep(0.01)
    world.barrier()
    """
    run_ranks(PRELUDE + WORLD + code, 2)
    assert (tmp_path / "go").exists()
