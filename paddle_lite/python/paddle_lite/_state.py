"""save_state and load_state: what the ranks of a job do together."""

import json
import os
import threading
import weakref
import zlib
from collections.abc import Callable
from typing import Any, Literal

import torch.distributed as dist

from . import _core
from ._gloo import connect_group
from ._model_matching import listed
from ._state_format import FORMAT_KEY
from ._state_loading import Load
from ._state_reading import PlainCheckpoint, SavedState
from ._state_saving import check_root, flatten

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Ranks = dist.ProcessGroup | Literal["alone"] | None

# PyTorch's own default: a rank may come late from an evaluation.
_TIMEOUT_SECONDS = 1800.0
# As the library waits for a rank that is still writing.
_WRITERS_TIMEOUT_SECONDS = 3600.0

_groups: weakref.WeakKeyDictionary[Any, _core.ProcessGroup] = weakref.WeakKeyDictionary()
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


def _group_of(ranks: Ranks) -> _core.ProcessGroup | None:
    members = _members_of(ranks)
    if members is None:
        return None
    if members not in _groups:
        _groups[members] = connect_group(
            members, _TIMEOUT_SECONDS, "auto", _WRITERS_TIMEOUT_SECONDS
        )
    return _groups[members]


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
    ours = _group_of(group)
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


def _together(group: _core.ProcessGroup | None, step: Callable[[], Any]) -> list[Any]:
    """Every rank's result of `step`, which JSON can hold. If it raises on any, all raise."""
    if group is None:
        return [step()]
    failure = None
    try:
        report = {"result": step()}
    except Exception as error:
        failure = error
        report = {"error": f"{error}", "absent": isinstance(error, FileNotFoundError)}
    reports = [json.loads(text) for text in _core._exchange_text(group, json.dumps(report))]
    # A job takes FileNotFoundError for leave to start anew, so either all ranks get it or none.
    if failure and (not report["absent"] or all(other.get("absent") for other in reports)):
        raise failure
    for rank, other in enumerate(reports):
        if "error" in other:
            raise ValueError(f"Rank {rank} could not load the state: {other['error']}") from failure
    return [other["result"] for other in reports]


def _check_plans(plans: list[dict[str, Any]]) -> None:
    if any(plan["fingerprint"] != plans[0]["fingerprint"] for plan in plans):
        raise ValueError("The ranks have opened different states. Give them all the same folder.")
    # A pipeline's stage has only some of a module, so a key is left over if no rank wants it.
    for module in dict.fromkeys(module for plan in plans for module in plan["unexpected"]):
        lists = [plan["unexpected"][module] for plan in plans if module in plan["unexpected"]]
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
    ours = _group_of(group)
    rank, size = (ours.rank, ours.size) if ours else (0, 1)
    loads: list[Load] = []

    def plan() -> dict[str, Any]:
        check_root(state)
        if per_rank not in ("own", "first"):
            raise ValueError(f"`per_rank` is 'own' or 'first', not {per_rank!r}.")
        for watcher in list(_watchers):
            watcher.join()
        reader = _core.CheckpointReader(path)
        is_ours = FORMAT_KEY in reader.metadata
        saved = SavedState(reader, rank, size) if is_ours else PlainCheckpoint(reader, state)
        try:
            loads.append(Load(saved, state, rest))
        finally:  # That would be the cause of a mismatch.
            if per_rank == "own":
                saved.check_all_matched()
        fingerprint = zlib.crc32(json.dumps(saved.metadata).encode())
        return {"fingerprint": fingerprint, "unexpected": loads[0].unexpected}

    _check_plans(_together(ours, plan))
    _together(ours, loads[0].read)
    _together(ours, loads[0].finish)
    return loads[0].rest
