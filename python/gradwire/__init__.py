"""A parameter server and remote-reference runtime. docs/python.md is the manual."""

from . import _core, _process
from ._errors import (
    CancelledError,
    ClosedError,
    DeadlineError,
    Error,
    InvalidError,
    NotFoundError,
    Outcome,
    PeerLostError,
    RemoteError,
)
from ._futures import Future
from ._groups import Group
from ._job import Job, connect
from ._optimizers import (
    FTRL,
    SGD,
    Adagrad,
    Adam,
    AdamW,
    Optimizer,
    RMSprop,
    RowAdagrad,
    Schedule,
    SparseAdam,
)
from ._parameters import LiveOptimizer, Normal, Parameter, Table, Uniform
from ._references import Reference
from ._values import Sparse

__version__: str = _core.version
__all__ = [
    "FTRL",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "CancelledError",
    "ClosedError",
    "DeadlineError",
    "Error",
    "Future",
    "Group",
    "InvalidError",
    "Job",
    "LiveOptimizer",
    "Normal",
    "NotFoundError",
    "Optimizer",
    "Outcome",
    "Parameter",
    "PeerLostError",
    "RMSprop",
    "Reference",
    "RemoteError",
    "RowAdagrad",
    "Schedule",
    "Sparse",
    "SparseAdam",
    "Table",
    "Uniform",
    "connect",
]

_process.prepare()
for _class in Error, *Error.__subclasses__():  # so that tracebacks name no private module
    _class.__module__ = __name__
