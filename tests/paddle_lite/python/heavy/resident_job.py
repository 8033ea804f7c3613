"""Prints by how many bytes the resident size peaks above where it began, mapped pages included.

Usage: resident_job.py MODEL FOLDER activations|read|map
"""

import ctypes
import os
import sys
from pathlib import Path

import torch
from hub_models import MODELS, builder

from paddle_lite.torch import load_model

name, folder, what = sys.argv[1:]
auto, inputs, budget = MODELS[name]
make = builder(auto, folder)


def status(field):
    return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) << 10


def start():
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    return status("VmRSS:")


with torch.device("meta"):
    make()  # Imports the model's code.
if what == "read":  # Direct reads take buffers.
    with Path(folder, "model.safetensors").open("rb") as file:
        os.fdatasync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
if what == "activations":
    model = load_model(make, folder, "cpu", dtype="float32")
    before = start()
else:
    before = start()
    model = load_model(make, folder, "cpu", dtype="float32", budget=budget, map=what == "map")
with torch.no_grad():
    for _ in range(3):
        model(**inputs)
print(status("VmHWM:") - before)
