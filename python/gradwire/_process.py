"""What a process has one of: the messenger thread, and the order in which things end at exit."""

import atexit
import os
import sys
import threading
from collections.abc import Callable

import numpy as np

from . import _core
from ._errors import as_failure, make_error
from ._references import Reference
from ._values import Sparse, make_array, simplify

_MOST_EXIT_SECONDS = 5

_lock = threading.Lock()
_messenger: threading.Thread | None = None
_closers: list[Callable[[], None]] = []


def prepare() -> None:
    main = threading.main_thread().ident or 0
    _core.configure(
        main, simplify, make_array, Reference, np.ndarray, Sparse, make_error, as_failure
    )
    os.register_at_fork(after_in_child=_forget_parent)
    atexit.register(_close_all)


def remember(close: Callable[[], None]) -> None:
    global _messenger
    with _lock:
        _closers.append(close)
        if not _messenger:
            _messenger = threading.Thread(target=_run_messenger, name="gradwire", daemon=True)
            _messenger.start()


def forget(close: Callable[[], None]) -> None:
    with _lock:
        if close in _closers:
            _closers.remove(close)


def _forget_parent() -> None:
    global _lock, _messenger
    _lock, _messenger = threading.Lock(), None
    _closers.clear()


def _run_messenger() -> None:
    _core.deliver_letters()
    for close in reversed(_closers.copy()):
        try:
            close()
        except Exception as error:
            print(f"gradwire: at exit: {error}", file=sys.stderr)


def _close_all() -> None:
    """The messenger does it, so that a function which never returns can be left behind."""
    if not _messenger:
        return
    _core.stop_serving()
    _core.close_mailbox()
    while _messenger.is_alive():
        _messenger.join(_MOST_EXIT_SECONDS)
        if _core.stop_serving():
            print("gradwire: exiting while a registered function is still running", file=sys.stderr)
            return
