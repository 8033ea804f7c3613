"""The saves that this process has under way."""

import os
import threading

from . import _core

# The library adds each as it starts, so that Ctrl-C cannot come in between.
started_saves: set[_core.PendingSave] = set()
os.register_at_fork(after_in_child=started_saves.clear)


def wait_for_saves() -> None:
    for save in started_saves.copy():
        save._await_end()
        started_saves.discard(save)


def outlast_saves() -> None:
    """Keeps Python, which a save may need, from ending before they do."""
    if not threading.main_thread().is_alive():  # Python is exiting, and joins no more threads.
        wait_for_saves()
    elif started_saves:
        # Python waits for this thread even where it runs no exit handler.
        threading.Thread(target=wait_for_saves, name="save_state", daemon=False).start()
