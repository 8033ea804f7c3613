"""save_state, load_state and clip_grad_norm_ on several ranks. state_job.py has the checks."""

import os

import torch
from processes import run_ranks

from paddle_lite.torch import load_state


def run_job(name, folder, ranks, prelude=""):
    code = f"""
    import sys
    {prelude}
    sys.path.insert(0, {os.path.dirname(__file__)!r})
    import state_job
    state_job.main({name!r}, {str(folder)!r})
    """
    run_ranks(code, ranks, timeout=300)


def test_fsdp_resumes_on_the_same_ranks_and_on_others(tmp_path):
    run_job("save_and_resume", tmp_path, 2)
    for ranks in (1, 3):
        run_job("resume_elsewhere", tmp_path, ranks)


def test_dtensors_of_any_placements_are_resharded_and_clipped(tmp_path):
    run_job("placements", tmp_path, 4)


def test_a_pipelines_stages_may_be_cut_anew(tmp_path):
    for ranks in (2, 1):
        run_job("stages", tmp_path, ranks)


def test_all_ranks_hear_of_a_failure_and_an_exit_finishes_the_save(tmp_path):
    run_job("failures", tmp_path, 2)
    rest = load_state({}, tmp_path / "state", per_rank="first")
    assert torch.equal(rest["last"], torch.zeros(1_000_000, dtype=torch.int64))


def test_the_ranks_calls_pair_again_after_one_is_interrupted(tmp_path):
    run_job("interrupts", tmp_path, 2)
