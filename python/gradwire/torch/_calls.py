"""Calls of Python's functions by name: making them, and answering them."""

import array
import itertools
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import torch

from .. import _core
from .._errors import ClosedError, Error, InvalidError
from .._references import Reference
from ._failures import Failure
from ._futures import CallFuture
from ._graph import Share, current_share, share_in
from ._messages import Call, Parts, large_memories, pack, pack_call, seal, unpack
from ._runtime import UNSET_TIMEOUT, Runtime, Worker, current
from ._spans import OpSpans

# The name that PyTorch gives it, so that functions with either decorator work.
DEFERS = "_wrapped_async_rpc_function"
_LONGEST_REMARK = 100

Reply = Callable[[Any, Share | None], Parts | _core.Handle]


class Kept(array.array):  # type: ignore[type-arg]
    """Holds an object for as long as gradwire holds this, its number, as a reference's value."""

    value: Any
    _numbers = itertools.count()
    _all: weakref.WeakValueDictionary[int, "Kept"] = weakref.WeakValueDictionary()

    @classmethod
    def token_for(cls, value: Any) -> _core.Handle:
        kept = cls("q", [next(cls._numbers)])
        kept.value = value
        cls._all[kept[0]] = kept
        return _core.lend(kept)

    @classmethod
    def value_of(cls, reference: Reference, timeout: float | None) -> Any:
        token = reference._node._run("local", reference._handle, timeout=timeout)
        return cls._all[token.item()].value


@lru_cache(1024)
def _remarked(style: str, remark: str) -> str:
    """The name that traces and errors give the call."""
    return f"{style}#{ascii(remark)[1:-1][:_LONGEST_REMARK]}"


def _request(
    runtime: Runtime, operation: str, style: str, to: Worker, call: Call, timeout: float
) -> Any:
    function = call[0]
    if not callable(function):
        raise TypeError(f"the function should be callable, and {function!r} is not")
    remark = str(getattr(function, "__qualname__", None) or type(function).__qualname__)
    node, name = runtime.node_of(to), _remarked(style, remark)
    parts = pack_call(call, current_share.get(), operation == "call")
    scope = runtime.job._scope.get()
    return scope.run(operation, None, runtime.seconds(timeout), (node, name, parts))


def _result_in(reply: Parts) -> Any:
    outcome = unpack(reply, current_share.get())
    if isinstance(outcome, Failure):
        outcome.throw()
    return outcome


def call_and_wait(
    runtime: Runtime, to: Worker, call: Call, timeout: float, style: str = "torch.rpc_sync"
) -> Any:
    return _result_in(_request(runtime, "call", style, to, call, timeout))


def call_together(function: Callable[..., Any], requests: dict[str, tuple[Any, ...]]) -> list[Any]:
    """Runs it on each of those workers, and on this one with no copies. All have finished before
    any error is raised."""
    runtime = current()
    me = runtime.me.name
    started = {}
    try:
        for to, args in requests.items():
            if to != me:
                call: Call = function, args, {}
                started[to] = _request(
                    runtime, "call_async", "torch.rpc_async", to, call, UNSET_TIMEOUT
                )
        os.sched_yield()  # the threads that carry those may be waiting for this very core
        own = function(*requests[me]) if me in requests else None
    finally:
        for each in started.values():
            with suppress(Error):
                each.result(None)
    return [own if to == me else _result_in(started[to].result(None)) for to in requests]


def start_call(runtime: Runtime, to: Worker, call: Call, timeout: float) -> CallFuture[Any]:
    started = _request(runtime, "call_async", "torch.rpc_async", to, call, timeout)
    return CallFuture(runtime, started, current_share.get())


def create_remotely(runtime: Runtime, to: Worker, call: Call, timeout: float) -> Reference:
    # A function's calls share its deadline, and this one may be an actor's loop that nobody awaits.
    timeout = 0 if timeout == UNSET_TIMEOUT else timeout
    reference: Reference = _request(runtime, "remote", "torch.remote", to, call, timeout)
    return reference


def _keep(outcome: Any, share: Share | None) -> _core.Handle:
    return Kept.token_for(outcome)


def _run(
    runtime: Runtime, scope: _core.Scope, request: Parts, share: Share | None, reply: Reply
) -> Any:
    """Gives the reply, or a promise of it."""
    try:
        function, args, kwargs = unpack(request, share)
        if scope.wants_details():
            with OpSpans(scope):
                result = function(*args, **kwargs)
        else:
            result = function(*args, **kwargs)
        if not hasattr(function, DEFERS):
            return reply(result, share)
        if not isinstance(result, torch._C.Future):
            raise InvalidError(f"an async_execution function must return a Future, not {result!r}")
        return _promise(runtime, result, share, reply)
    except BaseException as error:
        return reply(Failure(error, runtime.me), None)


def _promise(runtime: Runtime, future: Any, share: Share | None, reply: Reply) -> _core.Future:
    promise: _core.Future = runtime.job._run("promise")
    # PyTorch may keep the callback for as long as the future, but that must not hold the context.
    scopes = [runtime.job._scope.get().nest(None, None, False)] if share else []

    def answer(done: Any) -> Any:
        try:
            if not share:
                return reply(done.wait(), None)
            with share.entered(scopes.pop()):
                return reply(done.wait(), share)
        except BaseException as error:
            return reply(Failure(error, runtime.me), None)

    def complete(done: Any) -> None:
        parts = answer(done)
        with suppress(ClosedError):
            promise.complete(seal(parts) if isinstance(parts, list) else parts)

    future.add_done_callback(complete)
    return promise


def _serve(runtime: Runtime, reply: Reply, scope: _core.Scope, request: Parts) -> Any:
    share = share_in(runtime, scope)
    if share:
        with share.entered(scope):
            answer = _run(runtime, scope, request, share, reply)
    else:
        before = runtime.job._scope.set(scope)
        try:
            answer = _run(runtime, scope, request, None, reply)
        finally:
            runtime.job._scope.reset(before)
    if isinstance(answer, list) and len(answer) > 1:  # now that the function's own tensors are gone
        seal(answer, arrived=large_memories(request))
    return answer


def offer(runtime: Runtime) -> None:
    for style in "torch.rpc_sync", "torch.rpc_async", "torch.to_here":
        runtime.job._root.register(style, partial(_serve, runtime, pack))
    runtime.job._root.register("torch.remote", partial(_serve, runtime, _keep))
