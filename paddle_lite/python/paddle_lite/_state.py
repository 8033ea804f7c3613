"""save_state and load_state: what the ranks of a job do together."""

import contextlib
import json
import logging
import os
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import torch.distributed as dist

from . import _core
from ._gloo import GlooEngine, connect_group
from ._model_matching import listed
from ._state_format import FORMAT_KEY
from ._state_loading import Load
from ._state_reading import PlainCheckpoint, SavedState
from ._state_saving import check_root, flatten

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Ranks: TypeAlias = dist.ProcessGroup | Literal["alone"] | None

# PyTorch's own default: a rank may come late from an evaluation.
_TIMEOUT_SECONDS = 1800.0
# As the library waits for a rank that is still writing.
_WRITERS_TIMEOUT_SECONDS = 3600.0
_HINT_AFTER_SECONDS = 60.0
_HINT = (
    "save_state or load_state is still waiting for the other ranks, which must all make the call. "
    'For this rank by itself, pass group="alone".'
)

_groups: weakref.WeakKeyDictionary[Any, _core.ProcessGroup] = weakref.WeakKeyDictionary()
# The last group's, also once that is closed. On one machine it ends as the group forms.
_engines: weakref.WeakKeyDictionary[Any, weakref.ref[GlooEngine]] = weakref.WeakKeyDictionary()
# Each lives as long as a save does.
_watchers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def _members_of(ranks: Ranks) -> Any:
    """A torch.distributed group of several ranks, or None."""
    if ranks == "alone" or (ranks is None and not dist.is_initialized()):
        return None
    members = dist.group.WORLD if ranks is None else ranks
    if not isinstance(members, dist.ProcessGroup):
        raise TypeError(
            f"`group` is a torch.distributed group that has this rank, or 'alone', not {ranks!r}."
        )
    return members if members.size() > 1 else None


def _connect(members: Any) -> _core.ProcessGroup:
    _wait_for_saves()  # A new group knows nothing of an earlier one's.
    # A traceback may keep the closed group alive, and another machine would go on waiting in it.
    if members in _engines and (old := _engines[members]()):
        old.disconnect_all()
    hint = threading.Timer(_HINT_AFTER_SECONDS, logging.getLogger(__package__).warning, [_HINT])
    if threading.main_thread().is_alive():  # No thread can start as Python exits.
        hint.start()
    try:
        group, engine = connect_group(members, _TIMEOUT_SECONDS, "auto", _WRITERS_TIMEOUT_SECONDS)
    finally:
        hint.cancel()
    _engines[members] = weakref.ref(engine)
    return group


@contextlib.contextmanager
def _group_of(ranks: Ranks) -> Iterator[_core.ProcessGroup | None]:
    """Ctrl-C closes a group. Each rank has a call fail of that, and then they all connect anew."""
    members = _members_of(ranks)
    if members is None:
        yield None
        return
    if members not in _groups:
        _groups[members] = _connect(members)
    group = _groups[members]
    try:
        yield group
    except BaseException:
        if _core._is_closed(group):
            _groups.pop(members, None)
        raise


def _wait_for_saves() -> None:
    for watcher in list(_watchers):
        watcher.join()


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
    with _group_of(group) as ours:
        size = ours.size if ours else 1
        pending = _core._save_state(lambda: flatten(state, size), path, ours, keep_snapshot)
    if not threading.main_thread().is_alive():  # Python is exiting, and joins no more threads.
        pending._await_end()
        return pending
    # The save may need Python, which waits for this thread even where it runs no exit handler.
    watcher = threading.Thread(target=pending._await_end, name="save_state", daemon=False)
    watcher.start()
    _watchers.add(watcher)
    return pending


def release_snapshot(group: Ranks = None) -> None:
    """Waits for the group's last save, and frees this rank's copy of the state."""
    members = _members_of(group)
    if members is None or members in _groups:
        _core._release_snapshot(None if members is None else _groups[members])


def _open(path: Path) -> _core.CheckpointReader | FileNotFoundError:
    """The error is returned only if nothing at all is there, and a job may start anew."""
    _wait_for_saves()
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
    with _group_of(group) as ours:
        return _load(state, path, per_rank, ours, rest)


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
