"""Runs PyTorch's own tests of a backend, from its installed package, and saves each one's outcome.

Usage: pytorch_suite.py BACKEND POSING_AS REPORT.json [TEST...]
The tests that run are those that PyTorch chooses for the name POSING_AS.
"""

import json
import multiprocessing
import os
import sys
import unittest

backend, posing_as, report, *chosen = sys.argv[1:]
os.environ |= {"BACKEND": posing_as, "WORLD_SIZE": "4", "GLOO_SOCKET_IFNAME": "lo"}
os.environ |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}

import torch._dynamo  # noqa: E402, F401  (Or each rank would import it.)
import torch.distributed as dist  # noqa: E402
from torch.testing._internal import common_distributed  # noqa: E402

import paddle_lite.torch  # noqa: E402, F401

# The tests skip by the backend's name.
for backends in common_distributed.DistTestCases.backend_feature.values():
    backends.add("paddle_lite")

from torch.testing._internal.distributed import distributed_test  # noqa: E402

init_process_group = dist.init_process_group
dist.init_process_group = lambda **given: init_process_group(**given | {"backend": backend})


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # Spawning would import PyTorch anew for every rank of every test.
        self._start_processes(multiprocessing.get_context("fork").Process)


def outcome(name):
    result = unittest.TestResult()
    unittest.TestSuite([Suite(name)]).run(result)
    if problems := result.errors + result.failures:
        return "failed: " + problems[0][1]
    return "skipped: " + result.skipped[0][1] if result.skipped else "passed"


names = chosen or unittest.defaultTestLoader.getTestCaseNames(Suite)
outcomes = {name: outcome(name) for name in names}
with open(report, "w") as file:
    json.dump(outcomes, file, indent=1)
