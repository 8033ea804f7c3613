"""Chooses the process's CUDA runtime.

A process has one library of each name, and the first to be loaded wins. If that were the wheel's
own, a framework imported later might get an older runtime than it was built for.
"""

import contextlib
import ctypes
import os
import sys


def prefer_installed() -> None:
    """Loads the environment's CUDA runtime, unless one is loaded or on LD_LIBRARY_PATH."""
    try:
        names = os.listdir(os.path.join(os.path.dirname(__file__), "lib"))
    except FileNotFoundError:
        return
    name = next((name for name in names if name.startswith("libcudart.so.")), None)
    if name is None:
        return
    with contextlib.suppress(OSError):
        ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
        return
    chosen = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if any(os.path.exists(os.path.join(folder, name)) for folder in chosen):
        return
    # Where pip and conda put it.
    major = name.rpartition(".")[2]
    package = os.path.join("nvidia", "cuda_runtime" if major == "12" else "cu" + major, "lib")
    folders = [os.path.join(entry, package) for entry in sys.path if os.path.isabs(entry)]
    for folder in [*folders, os.path.join(sys.prefix, "lib")]:
        with contextlib.suppress(OSError):
            ctypes.CDLL(os.path.join(folder, name))
            return


prefer_installed()
