"""PyTorch's distributed RPC, autograd, optimizer and modules, on gradwire.

docs/pytorch.md lists what differs. A node that init_rpc starts unpickles what it is sent, so any
holder of the job's key can run code on it."""

from .._job import Job
from . import _runtime

__all__ = ["job"]


def job() -> Job:
    """The node that init_rpc started, for tracing, checkpoints, groups and calls to C."""
    return _runtime.current().job
