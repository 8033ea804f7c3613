"""save_state and load_state: what the ranks of a job do together."""

import json
import os
import zlib
from collections.abc import Callable
from typing import Any, Literal

from . import _core
from ._model_matching import listed
from ._state_format import FORMAT_KEY
from ._state_groups import Ranks, call_on_group, members_of, open_group
from ._state_loading import Load
from ._state_pending import outlast_saves, started_saves, wait_for_saves
from ._state_reading import PlainCheckpoint, SavedState
from ._state_saving import check_root, flatten

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def save_state(
    state: Any, path: Path, *, group: Ranks = None, keep_snapshot: bool = True
) -> _core.PendingSave:
    """Saves a job's state to the folder `path`, and returns as soon as training may go on.

    `state` is a dict of modules, optimizers, schedulers and whatever else has state_dict(),
    generators, tensors, DTensors, arrays and plain values, nested at will. Nothing is pickled.
    All ranks of `group`, by default torch.distributed's, make the call, and what differs between
    them is stored for each. With "alone", this process saves by itself.

    The folder opens as the whole old state or the whole new one, whatever fails. The result's
    wait() returns when the new one is durable. `keep_snapshot` keeps the memory of the state's copy
    for the next save.
    """

    def save(ours: _core.ProcessGroup | None) -> _core.PendingSave:
        size = ours.size if ours else 1
        return _core._save_state(
            lambda: flatten(state, size), path, ours, keep_snapshot, started_saves
        )

    try:
        return call_on_group(group, save)
    finally:
        outlast_saves()


def release_snapshot(group: Ranks = None) -> None:
    """Waits for the group's last save, and frees this rank's copy of the state."""
    members = members_of(group)
    if members is None:
        _core._release_snapshot(None)
    elif ours := open_group(members):
        _core._release_snapshot(ours)


def _open(path: Path) -> _core.CheckpointReader | FileNotFoundError:
    """The error is returned only if nothing at all is there, and a job may start anew."""
    wait_for_saves()
    try:
        return _core.CheckpointReader(path)
    except FileNotFoundError as error:
        if os.path.isdir(path) and os.listdir(path):
            raise ValueError(error.strerror) from None
        return error


def _reported(step: Callable[[], Any]) -> Any:
    try:
        return step()
    except FileNotFoundError as error:
        raise RuntimeError(f"A state is there, but restoring it failed: {error}") from error


def _together(group: _core.ProcessGroup | None, step: Callable[[], Any]) -> list[Any]:
    """Every rank's result of `step`, which JSON can hold. If it raises on any, all raise."""
    if group is None:
        return [_reported(step)]
    try:
        result = _reported(step)
    except Exception as error:
        _core._exchange_text(group, json.dumps({"error": str(error)}))
        raise
    texts = _core._exchange_text(group, json.dumps({"result": result}))
    reports = [json.loads(text) for text in texts]
    for rank, report in enumerate(reports):
        if "error" in report:
            raise ValueError(f"Rank {rank} could not load the state: {report['error']}")
    return [report["result"] for report in reports]


def _open_together(group: _core.ProcessGroup | None, path: Path) -> _core.CheckpointReader:
    opened = []

    def fingerprint() -> list[int] | None:
        opened.append(reader := _open(path))
        if isinstance(reader, FileNotFoundError):
            return None
        return [_core._fingerprint(reader), zlib.crc32(json.dumps(reader.metadata).encode())]

    fingerprints = _together(group, fingerprint)
    for rank, other in enumerate(fingerprints):
        if other != fingerprints[0]:
            raise ValueError(
                f"Ranks 0 and {rank} have found different states, or only one of them has found "
                "any. Give all ranks the same folder, on a file system that they share."
            )
    if isinstance(opened[0], FileNotFoundError):
        raise opened[0]
    return opened[0]


def _check_unexpected(ranks: list[dict[str, list[str]]]) -> None:
    """A pipeline's stage has only some of a module, so a key is left over if no rank wants it."""
    for module in dict.fromkeys(module for rank in ranks for module in rank):
        lists = [rank[module] for rank in ranks if module in rank]
        if keys := sorted(set(lists[0]).intersection(*lists[1:])):
            raise ValueError(f"The module {module} lacks {listed(keys)}, which the saved one has.")


def load_state(
    state: Any,
    path: Path,
    *,
    per_rank: Literal["own", "first"] = "own",
    group: Ranks = None,
    rest: bool = True,
) -> Any:
    """Fills `state` in place from what save_state saved, and returns the rest as a dict.

    Modules, optimizers, also new ones, generators, tensors and the other objects in `state` are
    restored, and DTensors get their own shards, however the saved ones were cut. The tensors of the
    rest are new, whole and on the CPU. With `rest=False`, only the keys of `state` are read.

    What differed between the saving ranks goes back to the same ranks. On another number that is
    an error, unless `per_rank="first"` gives all of them the first rank's values.

    All ranks of `group` make the call, and all raise if one does: FileNotFoundError if nothing was
    saved there. Damage that the reading finds leaves `state` partly filled.
    """
    return call_on_group(group, lambda ours: _load(state, path, per_rank, ours, rest))


def _load(
    state: Any, path: Path, per_rank: str, ours: _core.ProcessGroup | None, rest: bool
) -> Any:
    rank, size = (ours.rank, ours.size) if ours else (0, 1)
    loads: list[Load] = []

    def check_arguments() -> None:
        check_root(state)
        if per_rank not in ("own", "first"):
            raise ValueError(f"`per_rank` is 'own' or 'first', not {per_rank!r}.")

    def plan() -> dict[str, list[str]]:
        is_ours = FORMAT_KEY in reader.metadata
        saved = SavedState(reader, rank, size) if is_ours else PlainCheckpoint(reader, state)
        try:
            loads.append(Load(saved, state, rest))
        finally:  # That would be the cause of a mismatch.
            if per_rank == "own":
                saved.check_all_matched()
        return loads[0].unexpected

    _together(ours, check_arguments)
    reader = _open_together(ours, path)
    _check_unexpected(_together(ours, plan))
    _together(ours, loads[0].read)
    _together(ours, loads[0].finish)
    return loads[0].rest
