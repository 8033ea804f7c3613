"""The sides that save GPT-2 with AdamW. worker.h has the protocol.

Usage: saving.py FOLDER small|large stall|durable|steps|memory WAY
savers.py, which the GPU bundle shares and which names the ways, must be on PYTHONPATH.
"""

import ctypes
import sys
import tempfile
from pathlib import Path

from savers import WAYS, Trainer, time_save

STEPS = 3


def resident(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) << 10


def serve(folder: Path, size: str, cost: str, way: str) -> None:
    trainer = Trainer(size, "cpu")
    saver = WAYS[way](trainer)
    ctypes.CDLL(None).malloc_trim(0)  # Or a save could take what the step has freed.
    before = resident("VmRSS")
    time_save(trainer, saver, folder)  # It takes the memory that later saves reuse.
    if way != "bare" and cost != "memory":
        trainer.check(way, folder)

    def measure() -> float:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        times = time_save(trainer, saver, folder, STEPS if cost == "steps" else 0)
        return resident("VmHWM") - before if cost == "memory" else times[cost]

    print(0, flush=True)  # There is no answer to compare: each side has loaded what it saved.
    for line in sys.stdin:
        print(sum(measure() for _ in range(int(line))), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
        serve(Path(scratch) / "state", *sys.argv[2:])
