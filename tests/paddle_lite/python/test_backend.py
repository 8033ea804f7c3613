"""init_process_group("paddle_lite"). backend_job.py has the checks."""

import os
import signal

from processes import run, run_ranks, started


def job(name, folder, backend="paddle_lite", prelude="", interface="none of that name"):
    """On one machine the backend needs no network, so by default Gloo could not even start."""
    return f"""
    import os, sys
    {prelude}
    os.environ["GLOO_SOCKET_IFNAME"] = {interface!r}
    sys.path.insert(0, {os.path.dirname(__file__)!r})
    import backend_job
    backend_job.main({name!r}, {str(folder)!r}, {backend!r})
    """


def test_every_call_gives_what_one_process_computes(tmp_path):
    run_ranks(job("calls", tmp_path), 3)


def test_it_serves_the_cpu_beside_another_backend(tmp_path):
    run_ranks(job("calls", tmp_path, "cpu:paddle_lite,cuda:gloo", interface="lo"), 2)


def test_an_asynchronous_call_goes_on_without_its_caller(tmp_path):
    run_ranks(job("overlap", tmp_path), 2)


def test_ddp_fsdp_dtensors_and_checkpoints_run_on_it(tmp_path):
    run_ranks(job("training", tmp_path), 4)


def test_a_refusal_a_mismatch_and_a_dead_rank_are_named(tmp_path):
    with started(job("failures", tmp_path), 2) as processes:
        errors = [process.communicate(timeout=120)[1] for process in processes]
        assert [process.returncode for process in processes] == [0, -signal.SIGKILL], errors


def test_unmatched_receives_do_not_hold_up_the_end(tmp_path):
    run_ranks(job("unmatched", tmp_path), 2)


def test_spawned_ranks_find_it_with_no_import(tmp_path):
    script = tmp_path / "spawned.py"
    script.write_text(
        f"""
import torch, torch.distributed as dist

def main(rank):
    dist.init_process_group("paddle_lite", "file://{tmp_path}/store", world_size=2, rank=rank)
    total = torch.ones(1)
    dist.all_reduce(total)
    print(f"{{dist.get_backend()}} {{total.item()}}\\n", end="")

if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=2)
"""
    )
    output = run(f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')")
    assert output == "paddle_lite 2.0\n" * 2
