"""The group that save_state and load_state use for a torch.distributed one.

Ctrl-C closes it, and the ranks then connect anew. They may learn of that in different calls, so
each numbers its calls, and a call only ever meets those of the same number.
"""

import contextlib
import dataclasses
import logging
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import torch.distributed as dist

from . import _core
from ._gloo import GlooEngine, connect_group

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


@dataclasses.dataclass
class _Connection:
    call: int = 0  # The number of this rank's latest.
    group: _core.ProcessGroup | None = None
    first_call: int = 0  # The first that `group` serves. Some rank has given up the earlier ones.
    # The last group's, also once that is closed. On one machine it ends as the group forms.
    engine: weakref.ref[GlooEngine] | None = None

    def drop_if_closed_by(self, call: int) -> None:
        if self.group and _core._closed_by_call(self.group, call):
            self.group = None

    def connect(self, members: Any) -> _core.ProcessGroup:
        wait_for_saves()  # A new group knows nothing of an earlier one's.
        # A traceback may keep the closed group alive, and another machine would wait in it.
        if self.engine and (old := self.engine()):
            old.disconnect_all()
        with _hint_if_slow():
            group, engine = connect_group(
                members, _TIMEOUT_SECONDS, "auto", _WRITERS_TIMEOUT_SECONDS
            )
        self.engine = weakref.ref(engine)
        _core._set_call_number(group, self.call)
        self.first_call = max(map(int, _core._exchange_text(group, str(self.call))))
        return group


_connections: weakref.WeakKeyDictionary[Any, _Connection] = weakref.WeakKeyDictionary()
# Each lives as long as a save does.
_watchers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


@contextlib.contextmanager
def _hint_if_slow() -> Iterator[None]:
    hint = threading.Timer(_HINT_AFTER_SECONDS, logging.getLogger(__package__).warning, [_HINT])
    if threading.main_thread().is_alive():  # No thread can start as Python exits.
        hint.start()
    try:
        yield
    finally:
        hint.cancel()


def members_of(ranks: Ranks) -> Any:
    """A torch.distributed group of several ranks, or None."""
    if ranks == "alone" or (ranks is None and not dist.is_initialized()):
        return None
    members = dist.group.WORLD if ranks is None else ranks
    if not isinstance(members, dist.ProcessGroup):
        raise TypeError(
            f"`group` is a torch.distributed group that has this rank, or 'alone', not {ranks!r}."
        )
    return members if members.size() > 1 else None


def connected_group(members: Any) -> _core.ProcessGroup | None:
    return _connections[members].group if members in _connections else None


@contextlib.contextmanager
def group_of(ranks: Ranks) -> Iterator[_core.ProcessGroup | None]:
    """The group for one call, or None for a rank by itself."""
    members = members_of(ranks)
    if members is None:
        yield None
        return
    _core._refuse_reentry()  # The other ranks would not count such a call.
    connection = _connections.setdefault(members, _Connection())
    connection.call += 1
    connection.drop_if_closed_by(connection.call - 1)
    if connection.group is None:
        connection.group = connection.connect(members)
    _core._set_call_number(connection.group, connection.call)
    if connection.call < connection.first_call:
        raise RuntimeError("Another rank was interrupted in this call, or failed, and has gone on.")
    try:
        yield connection.group
    except BaseException:
        connection.drop_if_closed_by(connection.call)
        raise


def watch(pending: _core.PendingSave) -> None:
    """Keeps Python from ending before the save does."""
    if not threading.main_thread().is_alive():  # Python is exiting, and joins no more threads.
        pending._await_end()
        return
    # The save may need Python, which waits for this thread even where it runs no exit handler.
    watcher = threading.Thread(target=pending._await_end, name="save_state", daemon=False)
    watcher.start()
    _watchers.add(watcher)


def wait_for_saves() -> None:
    for watcher in list(_watchers):
        watcher.join()
