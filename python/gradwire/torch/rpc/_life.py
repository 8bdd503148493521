"""Starting and ending the process's node."""

import math
import threading
import time

from ..._errors import InvalidError
from .. import _calls, _runtime
from .._rendezvous import Place, take_place
from .._runtime import Runtime
from ._options import MOST_WORKER_THREADS, BackendType, RpcBackendOptions, checked

# For what has no timeout of its own: joining, each hop of a backward pass, and tables and groups.
_LEAST_PATIENCE = 300.0

_lock = threading.Lock()
_place: Place | None = None


def init_rpc(
    name: str,
    backend: BackendType | None = None,
    rank: int = -1,
    world_size: int | None = None,
    rpc_backend_options: RpcBackendOptions | None = None,
) -> None:
    """Joins the job, and waits for the other `world_size` workers. With none, they come and go.

    From now on any holder of the job's key can run code in this process."""
    global _place
    if backend is not None and not isinstance(backend, BackendType):
        raise TypeError(f"the backend must be a member of BackendType, not {backend!r}")
    options = checked(rpc_backend_options)
    _runtime.check_name(name)
    with _lock:
        if _runtime.running:
            raise InvalidError("RPC is already initialized")
        _place = take_place(
            options.init_method,
            rank,
            world_size,
            name=_runtime.node_name(name),
            timeout=max(options.rpc_timeout or math.inf, _LEAST_PATIENCE),
            functions_at_once=min(options.num_worker_threads, MOST_WORKER_THREADS),
        )
        runtime = Runtime(_place.job, options.rpc_timeout, _place.is_fixed)
        _calls.offer(runtime)
        _runtime.set_running(runtime)  # first, since calls may come before the join returns
    try:
        runtime.job.join()
    except BaseException:
        _forget(runtime)
        raise
    if runtime.is_fixed:
        _place.withdraw_notice()


def _forget(runtime: Runtime) -> None:
    with _lock:
        if _runtime.running is runtime and _place:
            _place.withdraw_notice()
            _runtime.set_running(None)
    runtime.shares.clear()


def _finish_own_calls(runtime: Runtime, deadline: float) -> None:
    """With their callbacks, which may start others."""
    while runtime.unfinished and time.monotonic() < deadline:
        time.sleep(0.001)


def shutdown(graceful: bool = True, timeout: float = 0) -> None:
    """If graceful, it serves on until every worker has called this and all calls are done.

    In a job with no fixed size, only rank 0 waits for the others."""
    runtime = _runtime.current()
    if runtime.job._root.is_serving():
        raise InvalidError("shutdown cannot be called by a function that the worker is serving")
    deadline = time.monotonic() + (timeout or math.inf)
    try:
        if graceful:
            _finish_own_calls(runtime, deadline)
        if graceful and (runtime.is_fixed or runtime.me.id == 0):
            runtime.job.shutdown(max(deadline - time.monotonic(), 0))
    finally:
        try:
            runtime.job.close()
        finally:
            _forget(runtime)
