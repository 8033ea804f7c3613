"""PyTorch's own tests of a backend, on Gloo and on ours, case by case."""

import json
import os
import subprocess
import sys

import pytest

SUITE = os.path.join(os.path.dirname(__file__), "pytorch_suite.py")
# Of the cases that PyTorch runs only for the name "gloo", these cannot pass on another backend.
NEEDS_GLOO = {
    "test_barrier_timeout_full_group": "Gloo's wording",
    "test_monitored_barrier_gloo": "Gloo's wording",
    "test_monitored_barrier_gloo_rank_0_timeout": "Gloo's wording",
    "test_sparse_all_reduce_sum": "sparse tensors",
}


def outcomes(folder, backend, posing_as, *names):
    report = folder / f"{backend} as {posing_as}.json"
    command = [sys.executable, SUITE, backend, posing_as, report, *names]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(report.read_text())


@pytest.fixture(scope="module")
def on_gloo(tmp_path_factory):
    return outcomes(tmp_path_factory.mktemp("gloo"), "gloo", "gloo")


def test_each_case_that_gloo_passes(tmp_path, on_gloo):
    passed = [name for name, outcome in on_gloo.items() if outcome == "passed"]
    ours = outcomes(tmp_path, "paddle_lite", "paddle_lite", *passed)
    tied = [name for name, it in ours.items() if it.startswith("skipped") and "gloo" in it.lower()]
    assert len(passed) - len(tied) > 60
    ours |= outcomes(tmp_path, "paddle_lite", "gloo", *tied)
    assert {
        name: it for name, it in ours.items() if it != "passed" and name not in NEEDS_GLOO
    } == {}


def test_the_all_to_all_cases_that_pytorch_keeps_for_mpi(tmp_path, on_gloo):
    names = [name for name, it in on_gloo.items() if "Only MPI" in it and "all_to_all" in name]
    assert set(outcomes(tmp_path, "paddle_lite", "mpi", *names).values()) == {"passed"}
