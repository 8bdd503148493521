"""What a process has one of: the messenger threads, and the order in which things end at exit."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from . import _core
from ._errors import as_failure, make_error
from ._references import Reference
from ._values import Sparse, make_array, simplify

_MOST_EXIT_SECONDS = 5

_lock = threading.Lock()
_supervisor: threading.Thread | None = None
_closers: list[Callable[[], None]] = []


def prepare() -> None:
    main = threading.main_thread().ident or 0
    _core.configure(
        main, simplify, make_array, Reference, np.ndarray, Sparse, make_error, as_failure
    )
    os.register_at_fork(after_in_child=_forget_parent)
    atexit.register(_close_all)


def remember(close: Callable[[], None]) -> None:
    global _supervisor
    with _lock:
        _closers.append(close)
        if not _supervisor:
            _supervisor = threading.Thread(target=_supervise, name="gradwire", daemon=True)
            _supervisor.start()


def forget(close: Callable[[], None]) -> None:
    with _lock:
        if close in _closers:
            _closers.remove(close)


def _forget_parent() -> None:
    global _lock, _supervisor
    _lock, _supervisor = threading.Lock(), None
    _closers.clear()


def _supervise() -> None:
    """Keeps a messenger free to deliver letters, and at exit closes what is open."""
    messengers: list[threading.Thread] = []
    is_needed = True
    while is_needed:
        messengers = [each for each in messengers if each.is_alive()]
        with suppress(RuntimeError):  # there can be no more threads for now
            messenger = threading.Thread(target=_core.deliver_letters, name="gradwire", daemon=True)
            messenger.start()
            messengers.append(messenger)
        is_needed = _core.await_backlog()
    for close in reversed(_closers.copy()):
        try:
            close()
        except Exception as error:
            print(f"gradwire: at exit: {error}", file=sys.stderr)
    deadline = time.monotonic() + _MOST_EXIT_SECONDS
    for messenger in messengers:
        messenger.join(max(deadline - time.monotonic(), 0))


def _close_all() -> None:
    """The supervisor does it, so that a function which never returns can be left behind."""
    if not _supervisor:
        return
    _core.stop_serving()
    _core.close_mailbox()
    while _supervisor.is_alive():
        _supervisor.join(_MOST_EXIT_SECONDS)
        if _core.stop_serving():
            print("gradwire: exiting while a registered function is still running", file=sys.stderr)
            return
