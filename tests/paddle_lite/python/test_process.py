"""The package as a guest in a process: importing, limits, threads, fork and exit."""

import importlib.metadata
import os
import sys
from pathlib import Path

import pytest
from processes import run

import paddle_lite as pl

PACKAGE = Path(pl.__file__).parent
needs_cuda_build = pytest.mark.skipif(
    not list(PACKAGE.glob("lib/libcudart*")), reason="the wheel was built without CUDA"
)
PRINT_CUDART = """
    print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcudart" in line})
"""


def test_it_depends_on_no_package():
    assert importlib.metadata.version("paddle_lite") == pl.__version__
    code = "import sys, paddle_lite; print({'torch', 'numpy'} & sys.modules.keys())"
    assert run(code) == "set()\n"


@needs_cuda_build
def test_it_falls_back_on_its_own_cuda_runtime(tmp_path):
    (tmp_path / "paddle_lite").symlink_to(PACKAGE)
    code = f"""
    import ctypes, sys
    sys.prefix = "{tmp_path}"
    sys.path = ["{tmp_path}"] + [x for x in sys.path if not x.endswith("site-packages")]
    import paddle_lite
    """
    assert Path(run(code + PRINT_CUDART, LD_LIBRARY_PATH="").strip()).parent == PACKAGE / "lib"


@needs_cuda_build
def test_pytorch_keeps_its_cuda_runtime_when_it_is_imported_second():
    import torch

    if not (torch.version.cuda or "").startswith("13."):
        pytest.skip("this PyTorch is not built for CUDA 13")
    code = """
    import paddle_lite as pl, torch
    assert torch.from_dlpack(pl.full(2, 3, place="cpu")).sum() == 6
    """
    [runtime] = run(code + PRINT_CUDART, LD_LIBRARY_PATH="").split()
    assert "/nvidia/" in runtime


def test_flags_limits_and_stats():
    run("""
    import paddle_lite as pl, pytest
    pl.set_flag("cuda_pinned_memory_limit_mb", 4)
    pl.set_flag("init_allocated_mem", True)
    assert pl.get_flag("init_allocated_mem") == "true"
    held = pl.pin_empty(3 << 20, "uint8")
    with pytest.raises(MemoryError, match="cuda_pinned_memory_limit_mb=4"):
        pl.pin_empty_like(held)
    with pytest.raises(RuntimeError):
        pl.set_memory_limit("pinned", 1 << 20)
    with pytest.raises(ValueError, match="0 to 1"):
        pl.set_flag("fraction_of_cpu_memory_to_use", 1.5)
    del held
    stats = pl.memory_stats("pinned")
    assert (stats.allocated, stats.peak_allocated, stats.limit) == (0, 3 << 20, 4 << 20), stats
    assert pl.release_memory("pinned") == stats.reserved > 0
    pl.reset_memory_peaks("pinned")
    assert pl.memory_stats("pinned").peak_reserved == 0
    """)


def test_it_exits_quietly_whatever_is_alive():
    code = """
    import threading, time, numpy as np, paddle_lite as pl
    chain = pl.from_dlpack(np.from_dlpack(pl.from_dlpack(np.ones(3))))
    capsule = chain.__dlpack__()
    cycle = [chain, pl.ProcessGroup.from_environment()]
    cycle.append(cycle)
    def work():
        while True:
            pl.global_norm([np.ones(1000)], "cpu")
    for _ in range(4):
        threading.Thread(target=work, daemon=True).start()
    time.sleep(0.05)
    print("done")
    """
    for _ in range(3):
        assert run(code) == "done\n"


def test_a_consumer_may_let_go_without_the_gil_and_after_python_has_ended():
    code = """
    import ctypes as c, weakref, numpy as np, paddle_lite as pl
    from producer import Deleter, inside
    def export(array):
        managed = inside(pl.from_dlpack(array).__dlpack__(max_version=(1, 0)))
        c.pythonapi.PyCapsule_SetName(c.py_object(managed.capsule), None)
        return c.cast(managed.deleter, c.c_void_p), c.c_void_p(c.addressof(managed))
    libc, thread, array = c.CDLL(None), c.c_ulong(), np.ones(2)
    alive = weakref.ref(array)
    deleter, managed = export(array)
    del array
    libc.pthread_create(c.byref(thread), None, deleter, managed)
    libc.pthread_join(thread, None)
    print(alive())
    from producer import Producer
    late = Producer(None, (0,))
    c.pythonapi.Py_IncRef(c.py_object(late))
    libc["__cxa_atexit"](*export(late), None)
    """
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    assert run(code, PYTHONPATH=path) == "None\n"


def test_a_forked_child_works_while_the_parents_threads_allocate():
    code = """
    import os, threading, warnings, paddle_lite as pl
    warnings.simplefilter("ignore", DeprecationWarning)
    tensor = pl.full(1 << 20, 2, place="cpu")
    def work():
        while True:
            tensor.clone()
    threading.Thread(target=work, daemon=True).start()
    for _ in range(10):
        if os.fork() == 0:
            os._exit(pl.global_norm(tensor.clone(), "cpu").item() != 2048)
        print(os.wait()[1], end="")
    """
    assert run(code) == "0" * 10
