"""The library's statuses as exceptions, and a function's exception as a status."""

import enum
import traceback
from collections.abc import Sequence

_FAILED = 1
# An error's text has 1 KiB on the wire, of which the names of nodes and functions take some.
_MOST_BYTES = 800
_MOST_HEADLINE_BYTES = 400
# The text travels as one line, and is broken again before each of these.
_FRAME = '  File "'


class Outcome(enum.Enum):
    """What became of the remote call behind an error."""

    DID_NOT_RUN = 0
    RAN_AND_FAILED = 1
    UNKNOWN = 2


class Error(RuntimeError):
    """Any failure of gradwire's. `status` is the number of its gw_status."""

    status: int = _FAILED
    outcome: Outcome = Outcome.DID_NOT_RUN


class RemoteError(Error):
    """A function raised an exception or failed. The text has the end of its traceback."""


class InvalidError(Error, ValueError):
    """A wrong type, shape, setting or file content, or one that is past a limit."""

    status = 2


class NotFoundError(Error, LookupError):
    """There is no such node, function, parameter or file."""

    status = 3


class DeadlineError(Error, TimeoutError):
    """The time ran out."""

    status = 8


class PeerLostError(Error, ConnectionError):
    """A node that was needed has died or left."""

    status = 9


class ClosedError(Error):
    """This node is not in a job, or no longer."""

    status = 13


class CancelledError(Error):
    """The future or the call was cancelled."""

    status = 14


_CLASSES = {each.status: each for each in Error.__subclasses__()}
_CLASSES |= {6: InvalidError, 10: PeerLostError}  # a limit, and a lost reference


def make_error(status: int, outcome: int, text: str) -> Error:
    error = _CLASSES.get(status, Error)(text.replace(" " + _FRAME, "\n" + _FRAME))
    error.status = status
    error.outcome = Outcome(outcome)
    return error


def number_of(choice: str, choices: Sequence[str], what: str) -> int:
    """The place of a word among those that stand for a C enum."""
    if choice not in choices:
        raise InvalidError(f"{what} cannot be {choice!r}: it is one of {', '.join(choices)}")
    return choices.index(choice)


def _encoded(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def as_failure(error: BaseException) -> tuple[int, str]:
    """A status, and the exception's words with as many of its last frames as there is room for."""
    if isinstance(error, Error):
        status, headline = error.status, str(error)
    else:
        status, headline = _FAILED, "".join(traceback.format_exception_only(error)).strip()
    words = _encoded(headline)
    if len(words) > _MOST_HEADLINE_BYTES and not isinstance(error, Error):
        words = words[:_MOST_HEADLINE_BYTES] + b"..."
    frames = b""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(__file__.removesuffix("_errors.py")):
            continue
        lines = _encoded(f' {_FRAME}{frame.filename}", line {frame.lineno}, in {frame.name}')
        lines += _encoded(f": {frame.line[:100]}") if frame.line else b""
        if len(words) + len(lines) + len(frames) > _MOST_BYTES:
            break
        frames = lines + frames
    return status, (words + frames).decode(errors="ignore")
