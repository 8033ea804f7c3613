"""The manual's examples, the docstrings and the stubs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import paddle_lite as pl
import paddle_lite.torch

HERE = Path(__file__).parent


@pytest.mark.parametrize(("name", "least"), [("python.md", 3), ("backend.md", 1)])
def test_the_manuals_examples_run(tmp_path, name, least):
    page = (HERE.parents[2] / "docs" / name).read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) >= least
    (tmp_path / "examples.py").write_text("\n".join(examples))
    # What torchrun would set, with a port that the system picks.
    job = "RANK=0 WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 MASTER_PORT=0 GLOO_SOCKET_IFNAME=lo"
    subprocess.run(["env", *job.split(), sys.executable, "examples.py"], cwd=tmp_path, check=True)


def test_the_examples_of_load_model_run(tmp_path):
    page = (HERE.parents[2] / "docs" / "models.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    # heavy/test_hub_models.py runs the one that downloads a model.
    examples = [example for example in examples if "transformers" not in example]
    assert len(examples) >= 3
    subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, check=True)


def test_the_examples_of_save_state_run(tmp_path):
    page = (HERE.parents[2] / "docs" / "state.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    again = [examples[0], "assert start == 30"]
    subprocess.run([sys.executable, "-c", "\n".join(examples + again)], cwd=tmp_path, check=True)


def test_every_public_name_has_a_docstring():
    things = [getattr(pl, name) for name in pl.__all__ if not name.startswith("_")]
    things += [getattr(paddle_lite.torch, name) for name in paddle_lite.torch.__all__]
    for owner in [thing for thing in things if isinstance(thing, type)]:
        things += [member for name, member in vars(owner).items() if not name.startswith("_")]
    assert len(things) > 80
    # nanobind puts a signature first.
    assert [x for x in things if not re.sub(r"^\w*\(.*", "", x.__doc__ or "").strip()] == []
    assert {name for name in vars(pl._core) if not name.startswith("_")} <= set(pl.__all__)


def test_the_stubs_check_a_program(tmp_path):
    (tmp_path / "program.py").write_text("""
from typing import assert_type
import numpy as np
import paddle_lite as pl

tensor = pl.load("model", place="cpu", progress=lambda done, total: None)["weight"]
assert_type(tensor[0].reshape(2, -1).copy_(np.ones(2)).shape, tuple[int, ...])
assert_type(pl.global_norm((row for row in tensor), "cpu", p=1), pl.Tensor)
assert_type(pl.memory_stats("cpu").allocated, int)
with pl.memory_scope("step"):
    assert_type(next(iter(pl.Prefetcher(pl.Offloader(), ["a"], 1))), int)
pl.save({"a": 1}, "file")  # type: ignore[dict-item]
pl.empty((2, 3))  # type: ignore[call-arg]
world = pl.ProcessGroup.from_environment()
world.reduce_scatter(tensor, np.ones(2), "max", dim=1, stream=pl.Stream("cpu"))
world.all_reduce(tensor, "mean")  # type: ignore[arg-type]
world.broadcast(None, root=0)  # type: ignore[arg-type]
""")
    mypy = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    subprocess.run(mypy, cwd=tmp_path, check=True)
