"""Runs Python code in new processes."""

import contextlib
import itertools
import os
import subprocess
import sys
import textwrap

_jobs = itertools.count()


def _command(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


def run(code, **variables):
    """Its output. It must succeed, and say nothing on stderr."""
    done = subprocess.run(
        _command(code), env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@contextlib.contextmanager
def started(code, size, ranks=None):
    """The processes of a job, with the variables that torchrun would give them."""
    job = {
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
        "TORCHELASTIC_RUN_ID": f"test {os.getpid()} {next(_jobs)}",
    }
    with contextlib.ExitStack() as stack:
        processes = []
        for rank in range(size) if ranks is None else ranks:
            process = subprocess.Popen(
                _command(code),
                env=os.environ | job | {"RANK": str(rank)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def run_ranks(code, size, timeout=120):
    """Each rank's output."""
    with started(code, size) as processes:
        outputs = [process.communicate(timeout=timeout) for process in processes]
        assert [process.returncode for process in processes] == [0] * size, outputs
    return [out for out, _ in outputs]


def run_ddp_job(device, how):
    return run_torchrun("ddp_job.py", device, how)


def run_torchrun(script, *arguments, restarts=0):
    """The output of a script of this folder on two ranks."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun.append(f"--max-restarts={restarts}")
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = [os.path.join(os.path.dirname(__file__), script), *arguments]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.check_output(torchrun + loopback + job, env=variables, text=True, timeout=240)
