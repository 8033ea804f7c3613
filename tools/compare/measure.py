"""Runs the sides of a row as workers, in turns. workers/worker.h has the protocol."""

import contextlib
import math
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from typing import IO

MOST_WARM_UP_SECONDS = 2  # A call that takes longer is slow in itself.
TURN_SECONDS = 0.025
# OpenMP's threads spin for a while after their work, on the cores that the next side needs.
PAUSE_SECONDS = 0.01
# A slow row stops early, but not before this many rounds.
LEAST_ROUNDS = 3
SECONDS_A_ROUND = 0.8


class CompareError(Exception):
    pass


@dataclass(frozen=True)
class Side:
    name: str
    command: tuple[str, ...]
    settings: tuple[tuple[str, str], ...] = ()  # Environment variables.
    answers: bool = True  # Whether it has a result to agree on.


@dataclass(frozen=True)
class Rival:
    """One line of the table: we are set against whichever of `sides` is fastest."""

    sides: tuple[Side, ...]


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    ours: Side
    rivals: tuple[Rival, ...]
    limit: Side | None
    unit: str = "s"
    tolerance: float = 0  # Relative, between the answers.
    seconds_a_round: float = SECONDS_A_ROUND


@dataclass(frozen=True)
class Line:
    """Costs are medians of one call. A ratio is the peer's cost over ours in the same round."""

    name: str
    title: str
    unit: str
    ours: float
    peer: str
    theirs: float
    ratio: float
    quartiles: tuple[float, float]
    limit: float | None
    all_peers: dict[str, float]


@dataclass
class Worker:
    side: Side
    process: subprocess.Popen[str]
    errors: IO[str]
    note: str = ""
    calls: int = 1
    costs: list[float] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.side.name}, {self.note}" if self.note else self.side.name

    def read(self) -> tuple[float, str]:
        assert self.process.stdout is not None
        number, _, note = self.process.stdout.readline().partition(" ")
        try:
            return float(number), note.strip()
        except ValueError:
            self.errors.seek(0)
            command = " ".join(self.side.command)
            raise CompareError(f"{command} failed:\n{number} {note}{self.errors.read()}") from None

    def turn(self) -> tuple[float, float]:
        """The cost of one call, and the seconds that the turn took."""
        assert self.process.stdin is not None
        start = time.perf_counter()
        with contextlib.suppress(BrokenPipeError):
            print(self.calls, file=self.process.stdin, flush=True)
        return self.read()[0] / self.calls, time.perf_counter() - start

    def calibrate(self, timed: bool) -> None:
        # A first call may page its code in. Going by that, every turn would be one cold call.
        if timed and self.turn()[1] > MOST_WARM_UP_SECONDS:
            return
        while timed and (seconds := self.turn()[1]) < TURN_SECONDS / 2:
            self.calls = math.ceil(self.calls * min(30, TURN_SECONDS / seconds))

    def stop(self) -> None:
        try:
            self.process.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            self.process.terminate()
        self.errors.close()


def start(side: Side) -> Worker:
    errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
    process = subprocess.Popen(
        side.command,
        env=os.environ | dict(side.settings),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        text=True,
    )
    return Worker(side, process, errors)


def run(row: Row, rounds: int) -> dict[Side, Worker]:
    sides = [row.ours, *(side for rival in row.rivals for side in rival.sides)]
    workers: dict[Side, Worker] = {}
    with contextlib.ExitStack() as stack:
        expected = None
        # One at a time, since some choose their settings by a trial.
        for side in sides + ([row.limit] if row.limit else []):
            worker = workers[side] = start(side)
            stack.callback(worker.stop)
            answer, worker.note = worker.read()
            expected = answer if expected is None else expected
            if side.answers and not math.isclose(answer, expected, rel_tol=row.tolerance):
                raise CompareError(f"{row.name}: we got {expected}, but {side.name} got {answer}.")
            worker.calibrate(timed=row.unit == "s")

        order = list(workers.values())
        deadline = time.monotonic() + rounds * row.seconds_a_round
        for done in range(rounds):
            if done >= LEAST_ROUNDS and time.monotonic() > deadline:
                break
            for worker in order:
                time.sleep(PAUSE_SECONDS)
                worker.costs.append(worker.turn()[0])
            order.reverse()
    return workers


def measure(row: Row, rounds: int) -> list[Line]:
    workers = run(row, rounds)
    medians = {side: statistics.median(worker.costs) for side, worker in workers.items()}
    lines = []
    for rival in row.rivals:
        best = min(rival.sides, key=medians.__getitem__)
        ratios = [a / b for a, b in zip(workers[best].costs, workers[row.ours].costs, strict=True)]
        low, ratio, high = statistics.quantiles(ratios, method="inclusive")
        lines.append(
            Line(
                name=row.name,
                title=row.title,
                unit=row.unit,
                ours=medians[row.ours],
                peer=workers[best].name,
                theirs=medians[best],
                ratio=ratio,
                quartiles=(low, high),
                limit=medians[row.limit] if row.limit else None,
                all_peers={workers[side].name: medians[side] for side in rival.sides},
            )
        )
    return lines
