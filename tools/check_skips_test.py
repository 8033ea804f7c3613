#!/usr/bin/env python3
"""Gives check_skips.py reports as CTest and pytest write them."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

EXPECTED = """
runs: (?!.*_on_sim).*
  # A comment.
  there is no cuda:\\d
runs: test_gpu\\..*
  PyTorch sees no GPU
"""


def ctest_case(name: str, output: str, skipped: bool = False) -> str:
    mark = '<skipped message="SKIP_RETURN_CODE=77"/>' if skipped else ""
    body = f"{mark}<system-out>{output}</system-out>"
    return f'<testcase name="{name}" classname="{name}">{body}</testcase>'


def pytest_case(module: str, reason: str) -> str:
    return f'<testcase classname="{module}" name="test_a"><skipped message="{reason}"/></testcase>'


NO_DEVICE = "[ RUN      ] A.B\na_test.cc:7: Skipped\nthere is no cuda:0\n[  SKIPPED ] A.B\n"


def check(cases: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        report, expected = Path(folder, "report.xml"), Path(folder, "expected.txt")
        report.write_text(f"<testsuite>{cases}</testsuite>")
        expected.write_text(EXPECTED)
        script = Path(__file__).with_name("check_skips.py")
        command = [sys.executable, str(script), str(report), f"--expected={expected}"]
        return subprocess.run(command, capture_output=True, text=True)


class CheckSkipsTest(unittest.TestCase):
    def test_allows_the_listed_ones(self) -> None:
        cases = ctest_case("a_test", NO_DEVICE) + pytest_case("test_gpu", "PyTorch sees no GPU")
        self.assertEqual(check(cases).stdout, "All 2 skips are expected.\n")

    def test_refuses_the_rest(self) -> None:
        for cases, words in (
            (ctest_case("a_test_on_sim", NO_DEVICE), "a_test_on_sim: 1 skipped: there is no cuda"),
            (ctest_case("mpi", "Skipped: no launcher\n", skipped=True), "no launcher"),
            (pytest_case("test_cpu", "PyTorch sees no GPU"), "test_cpu.test_a: 1 skipped"),
            (ctest_case("a", "The output was removed since it exceeds the threshold"), "was cut"),
            (ctest_case("a", "[==========] Running 0 tests from 0 test suites."), "0 tests"),
            (ctest_case("a", "  YOU HAVE 1 DISABLED TEST"), "DISABLED"),
            ('<testcase name="a" status="disabled"/>', "it is disabled"),
            ("", "has no test"),
        ):
            with self.subTest(words=words):
                result = check(cases)
                self.assertEqual(result.returncode, 1)
                self.assertIn(words, result.stderr)


if __name__ == "__main__":
    unittest.main()
