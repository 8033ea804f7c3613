"""The group that save_state and load_state use for a torch.distributed one.

Ctrl-C closes it, and the ranks then connect anew. They may learn of that in different calls, so
each numbers its calls, and a new group starts at the same number on all of them.
"""

import contextlib
import dataclasses
import logging
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias, TypeVar

import torch.distributed as dist

from . import _core
from ._gloo import GlooEngine, connect_group
from ._state_pending import wait_for_saves

Ranks: TypeAlias = dist.ProcessGroup | Literal["alone"] | None
T = TypeVar("T")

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

    def make_call(self, members: Any, work: Callable[[_core.ProcessGroup], T]) -> T:
        try:
            self.call += 1
            self.drop_if_closed_by(self.call - 1)
            try:
                return work(self._group_for_call(members))
            except Exception:
                if not self.drop_if_closed_by(self.call - 1):
                    raise
            # A rank that was still in the last call has closed the group, and will connect anew.
            return work(self._group_for_call(members))
        except BaseException as error:
            # Ctrl-C and sys.exit do not wait to tell the other ranks, as an error does.
            if self.group and not isinstance(error, Exception):
                _core._set_call_number(self.group, self.call)
                _core._close_as_interrupted(self.group)
            self.drop_if_closed_by(self.call)
            raise

    def drop_if_closed_by(self, call: int) -> bool:
        if self.group is None or not _core._closed_by_call(self.group, call):
            return False
        self.group = None
        return True

    def _group_for_call(self, members: Any) -> _core.ProcessGroup:
        if self.group is None:
            self.group = self._connect(members)
        _core._set_call_number(self.group, self.call)
        if self.call < self.first_call:
            raise RuntimeError("Another rank was interrupted in this call, or failed, and went on.")
        return self.group

    def _connect(self, members: Any) -> _core.ProcessGroup:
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


@contextlib.contextmanager
def _hint_if_slow() -> Iterator[None]:
    hint = threading.Timer(_HINT_AFTER_SECONDS, logging.getLogger(__package__).warning, [_HINT])
    hint.daemon = True
    try:
        if threading.main_thread().is_alive():  # No thread can start as Python exits.
            hint.start()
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


def open_group(members: Any) -> _core.ProcessGroup | None:
    """The one that the ranks have connected, unless it is closed."""
    connection = _connections.get(members, _Connection())
    connection.drop_if_closed_by(connection.call)
    return connection.group


def call_on_group(ranks: Ranks, work: Callable[[_core.ProcessGroup | None], T]) -> T:
    """Makes one call. `work` gets the group, or None for a rank by itself."""
    members = members_of(ranks)
    if members is None:
        return work(None)
    _core._refuse_reentry()  # The other ranks would not count such a call.
    return _connections.setdefault(members, _Connection()).make_call(members, work)
