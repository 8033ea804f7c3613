#!/usr/bin/env python3
"""Fails if a JUnit report of CTest or pytest has a skip that tests/expected_skips.txt lacks."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

EXPECTED = Path(__file__).resolve().parent.parent / "tests/expected_skips.txt"
# GoogleTest passes a program whose tests skip, and says so only in its output.
GOOGLETEST_SKIP = re.compile(r": Skipped\n(.*)")
GOOGLETEST_NOT_RUN = re.compile(r"Running 0 tests|YOU HAVE \d+ DISABLED TESTS?")
TRUNCATED = "output was removed since it exceeds the threshold"


def read_expected(path: Path) -> list[tuple[str, str]]:
    """Pairs of patterns, for a run's name and for the reason."""
    pairs = []
    runs = ""
    for line in path.read_text().splitlines():
        if line.startswith("runs: "):
            runs = line.removeprefix("runs: ")
        elif line.strip() and not line.lstrip().startswith("#"):
            pairs.append((runs, line.strip()))
    return pairs


def skips_in(report: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """The name of the run and the reason, for each skip."""
    for case in report.iter("testcase"):
        name, module = case.get("name", ""), case.get("classname", "")
        run = name if module in ("", name) else f"{module}.{name}"
        output = case.findtext("system-out", "")
        if (skipped := case.find("skipped")) is not None:
            yield run, output.strip().rpartition("\n")[2] or skipped.get("message", "")
        if case.get("status") == "disabled":
            yield run, "it is disabled"
        if TRUNCATED in output:
            yield run, "its output was cut, so skips may be hidden"
        for reason in GOOGLETEST_SKIP.findall(output) + GOOGLETEST_NOT_RUN.findall(output):
            yield run, reason


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--expected", type=Path, default=EXPECTED)
    arguments = parser.parse_args()
    expected = read_expected(arguments.expected)
    report = ElementTree.parse(arguments.report).getroot()
    if report.find(".//testcase") is None:
        print(f"{arguments.report} has no test.", file=sys.stderr)
        return 1

    skips = Counter(skips_in(report))
    unexpected = [
        f"{run}: {count} skipped: {reason}"
        for (run, reason), count in skips.items()
        if not any(re.fullmatch(a, run) and re.fullmatch(b, reason) for a, b in expected)
    ]
    if unexpected:
        print(*unexpected, sep="\n", file=sys.stderr)
        print(f"Make these run, or list them in {arguments.expected}.", file=sys.stderr)
        return 1
    print(f"All {skips.total()} skips are expected.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
