"""The one node that a process has between init_rpc and shutdown, and the names of its peers."""

import math
import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._errors import ClosedError, InvalidError
from .._job import Job

if TYPE_CHECKING:
    from ._futures import CallFuture
    from ._graph import Share

UNSET_TIMEOUT = -1.0
_LONGEST_NAME = 63


@dataclass(frozen=True)
class WorkerInfo:
    name: str
    id: int

    def __repr__(self) -> str:
        return f"WorkerInfo(id={self.id}, name={self.name})"


Worker = WorkerInfo | str | int


# PyTorch's names may have colons and no dots, and gradwire's the other way round.
def node_name(worker_name: str) -> str:
    return worker_name.replace(":", ".")


def worker_name(node_name: str) -> str:
    return node_name.replace(".", ":")


def check_name(name: str) -> None:
    if not re.fullmatch(rf"[A-Za-z0-9_:-]{{1,{_LONGEST_NAME}}}", name):
        raise InvalidError(
            f"a worker's name must be 1 to {_LONGEST_NAME} letters, digits or '_:-', not {name!r}"
        )


class Runtime:
    def __init__(self, job: Job, timeout: float, is_fixed: bool) -> None:
        self.job = job
        self.timeout = timeout
        self.is_fixed = is_fixed  # in its size
        self.shares: dict[int, Share] = {}  # by their contexts' ids
        self.unfinished: set[CallFuture[Any]] = set()

    @cached_property
    def me(self) -> WorkerInfo:
        return WorkerInfo(worker_name(self.job.name), self.job.rank)

    def find(self, worker: Worker) -> WorkerInfo:
        if isinstance(worker, int):
            name, rank = self.job._run("worker_at", worker)
        else:
            name, rank = self.job._run("peer_named", self.node_of(worker))
        return WorkerInfo(worker_name(name), rank)

    def node_of(self, worker: Worker) -> str:
        if isinstance(worker, str):
            return node_name(worker) if ":" in worker else worker
        if isinstance(worker, int):
            worker = self.find(worker)
        if not isinstance(worker, WorkerInfo):
            raise InvalidError(f"a worker is a name, a rank or a WorkerInfo, not {worker!r}")
        return node_name(worker.name)

    def seconds(self, timeout: float) -> float:
        """PyTorch's timeout as gradwire's."""
        return (self.timeout if timeout == UNSET_TIMEOUT else timeout) or math.inf


running: Runtime | None = None


def current() -> Runtime:
    if running is None:
        raise ClosedError("RPC has not been initialized: call init_rpc first")
    return running


def set_running(runtime: Runtime | None) -> None:
    global running
    running = runtime


os.register_at_fork(after_in_child=lambda: set_running(None))
