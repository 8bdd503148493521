"""In place of torch.distributed.rpc.

A timeout is in seconds. With 0 there is no limit, and with -1 it is the options' rpc_timeout."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import _calls, _rref, _runtime
from .._messages import Call
from .._rref import RRef
from .._runtime import UNSET_TIMEOUT, Worker, WorkerInfo
from . import functions
from ._life import init_rpc, shutdown
from ._options import BackendType, RpcBackendOptions, TensorPipeRpcBackendOptions

__all__ = [
    "BackendType",
    "RRef",
    "RpcBackendOptions",
    "TensorPipeRpcBackendOptions",
    "WorkerInfo",
    "functions",
    "get_worker_info",
    "init_rpc",
    "is_available",
    "remote",
    "rpc_async",
    "rpc_sync",
    "shutdown",
]


def is_available() -> bool:
    return True


def get_worker_info(worker_name: str | None = None) -> WorkerInfo:
    runtime = _runtime.current()
    return runtime.me if worker_name is None else runtime.find(worker_name)


def _call(func: Any, args: Any, kwargs: Any) -> Call:
    return func, () if args is None else tuple(args), kwargs or {}


def rpc_sync(
    to: Worker,
    func: Callable[..., Any],
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    timeout: float = UNSET_TIMEOUT,
) -> Any:
    """Runs the function on that worker, and gives its result or raises its exception."""
    return _calls.call_and_wait(_runtime.current(), to, _call(func, args, kwargs), timeout)


def rpc_async(
    to: Worker,
    func: Callable[..., Any],
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    timeout: float = UNSET_TIMEOUT,
) -> torch.futures.Future[Any]:
    """Starts the call. The arguments may be changed as soon as this returns."""
    return _calls.start_call(_runtime.current(), to, _call(func, args, kwargs), timeout)


def remote(
    to: Worker,
    func: Callable[..., Any],
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    timeout: float = UNSET_TIMEOUT,
) -> RRef[Any]:
    """Starts a call whose result or exception stays on that worker. It has no default timeout."""
    return _rref.create(_runtime.current(), to, _call(func, args, kwargs), timeout)
