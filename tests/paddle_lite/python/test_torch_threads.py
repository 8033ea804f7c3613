"""Running on PyTorch's threads. Each test has a process of its own, whose threads it can count."""

import os
import textwrap

import pytest
from processes import run

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

# The tensors stay under the 32 MiB from which a pool starts a thread.
HELPERS = """
import os, signal, threading

def thread_names():
    return [open(f"/proc/self/task/{it}/comm").read() for it in os.listdir("/proc/self/task")]

def own_threads():
    return thread_names().count("paddle_lite\\n")

def work():
    import paddle_lite as pl
    ones = pl.full((1024, 1024), 1.0, dtype="float32", place="cpu")
    assert pl.global_norm([ones.transpose(0, 1).contiguous()], "cpu").item() == 1024

def in_child(call):
    child = os.fork()
    if child == 0:
        signal.alarm(30)
        call()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def check(code, **variables):
    defaults = {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2", "PYTHONWARNINGS": "ignore"}
    run(HELPERS + textwrap.dedent(code), **defaults | variables)


@pytest.mark.parametrize("imports", ["torch, paddle_lite", "paddle_lite, torch"])
def test_work_runs_on_pytorchs_threads_in_either_order_of_import(imports):
    check(f"""
    import {imports}
    before = len(thread_names())
    work()
    assert (len(thread_names()), own_threads()) == (before + 1, 0)
    torch.ones(1 << 20).sum()
    assert len(thread_names()) == before + 1
    """)


@pytest.mark.parametrize("call", ["work()", "paddle_lite.matmul(square, square)"])
def test_a_bound_team_is_used_though_its_caller_has_one_core(call):
    code = f"""
    import torch, paddle_lite
    assert len(os.sched_getaffinity(0)) < os.cpu_count()
    square = paddle_lite.zeros((256, 256), dtype="float32", place="cpu")
    before = len(thread_names())
    {call}
    assert (len(thread_names()), own_threads()) == (before + 1, 0)
    """
    check(code, OMP_PROC_BIND="true")


def test_pytorch_is_found_after_work_without_it():
    check("""
    work()
    assert own_threads() > 0
    import torch
    before = len(thread_names())
    work()
    assert len(thread_names()) == before + 1
    """)


def test_the_thread_counts_and_the_switch():
    check("""
    import torch, paddle_lite as pl
    # Each case asks for one more of our own threads than any before.
    def uses_own(torch_threads, flag):
        torch.set_num_threads(torch_threads)
        pl.set_flag("paddle_num_threads", flag)
        before = own_threads()
        work()
        assert torch.get_num_threads() == torch_threads
        return own_threads() > before
    assert not uses_own(2, 0) and not uses_own(3, 2)
    assert uses_own(1, 2) and uses_own(2, 3)
    assert not uses_own(4, 4)
    pl.use_torch_threads(False)
    assert uses_own(4, 4)
    pl.use_torch_threads(True)
    assert not uses_own(5, 5)
    """)


def test_a_pytorch_of_one_thread_leaves_us_ours():
    code = """
    import torch
    work()
    assert torch.get_num_threads() == 1 and own_threads() > 0
    """
    check(code, OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")


def test_a_call_inside_a_parallel_region_runs_alone():
    check("""
    import ctypes, torch, paddle_lite
    done = []
    region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: done.append(work()))
    ctypes.CDLL(None).GOMP_parallel(region, None, 2, 0)
    assert (len(done), own_threads()) == (2, 0)
    """)


def test_python_threads_get_the_same_bits_while_the_pool_comes_and_goes():
    check("""
    import torch, paddle_lite as pl
    x = torch.randn(1500, 1000)
    results = []
    def take_norms():
        for _ in range(50):
            results.append(pl.global_norm([x * 1], "cpu").item())
    threads = [threading.Thread(target=take_norms) for _ in range(3)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        pl.use_torch_threads(len(results) % 2 == 0)
    assert (len(results), len(set(results))) == (150, 1)
    """)


def test_pytorchs_threads_keep_their_floating_point_mode():
    check("""
    import torch, paddle_lite as pl
    tiny = torch.full((1 << 22,), 1e-40, dtype=torch.float32)
    assert torch.set_flush_denormal(True)
    for _ in range(10):
        work()
    torch.set_flush_denormal(False)
    assert (tiny * 2).view(torch.int32).min() > 0 and own_threads() == 0
    """)


def test_a_forked_child_keeps_off_its_parents_threads():
    check("""
    import torch
    torch.ones(1 << 20).sum()
    in_child(work)  # It is the first to import us.
    import paddle_lite as pl
    in_child(work)
    in_child(lambda: (pl.use_torch_threads(True), work()))

    class Items(torch.utils.data.Dataset):
        def __getitem__(self, index):
            work()
            return index
    work()
    loader = torch.utils.data.DataLoader(
        Items(), sampler=range(4), num_workers=2, multiprocessing_context="fork", timeout=30
    )
    assert [it.item() for it in loader] == [0, 1, 2, 3]
    """)


def test_our_work_does_not_make_a_forked_childs_operators_hang():
    check("""
    import torch
    for _ in range(2):
        work()
        in_child(lambda: torch.ones(1 << 20).sum())
    assert (torch.ones(1 << 20).sum(), own_threads()) == (1 << 20, 0)
    """)
