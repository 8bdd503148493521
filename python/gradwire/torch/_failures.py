"""A function's exception, as a result that its caller raises again."""

import pickle
import traceback
from contextlib import suppress
from typing import NoReturn

from .._errors import Error, Outcome, RemoteError
from ._runtime import WorkerInfo


class Failure:
    """It keeps no traceback, whose frames would hold references and graphs for as long as it."""

    def __init__(self, error: BaseException, where: WorkerInfo | None = None) -> None:
        """With no `where` it is this node's own, of a call that gave no result."""
        self.text = str(error)
        self.status = error.status if isinstance(error, Error) else Error.status
        self.outcome = Outcome.RAN_AND_FAILED
        if where:
            self.text = f"On {where}:\n{error!r}\n{''.join(traceback.format_exception(error))}"
        elif isinstance(error, Error):
            self.outcome = error.outcome
        self.pickled_class = b""  # apart, since the caller may not have that class
        with suppress(Exception):
            self.pickled_class = pickle.dumps(type(error))

    def _as_exception(self) -> Exception:
        error: Exception = RemoteError(self.text)
        with suppress(Exception):  # its constructor may want other arguments
            original = pickle.loads(self.pickled_class)
            error = original(self.text) if issubclass(original, Exception) else error
        if isinstance(error, Error):
            error.status, error.outcome = self.status, self.outcome
        return error

    def throw(self) -> NoReturn:
        raise self._as_exception()
