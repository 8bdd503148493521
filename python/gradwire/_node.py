"""A job's lower half: this node's life in it, its scopes, and calls both ways."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Literal, Self, TypeVar

from . import _core, _process
from ._errors import Error, InvalidError, as_failure, number_of
from ._futures import Future, Pushes
from ._references import Reference

Role = Literal["worker", "server", "tool"]
Path = str | os.PathLike[str]
Function = TypeVar("Function", bound=Callable[..., Any])

_ROLES: tuple[Role, ...] = ("worker", "server", "tool")


class Node:
    def __init__(
        self,
        address: str | None = None,
        *,
        role: Role = "worker",
        name: str | None = None,
        rank: int | None = None,
        listen: str | None = None,
        advertise: str | None = None,
        servers: int = 0,
        workers: int = 0,
        functions_at_once: int = 0,
        key: str | None = None,
        encrypt: bool = False,
        timeout: float | None = None,
        trace: Path | None = None,
        tensorboard: Path | None = None,
    ) -> None:
        """`address` is any member's. Without it or `listen`, the launcher places the node, or else
        it starts a job of its own. The options are those of gw_node_options."""
        self._root = _core.create_node(
            self,
            address,
            listen,
            advertise,
            name,
            key,
            None if trace is None else os.fspath(trace),
            None if tensorboard is None else os.fspath(tensorboard),
            number_of(role, _ROLES, "a role"),
            -1 if rank is None else rank,
            servers,
            workers,
            functions_at_once,
            encrypt,
            timeout,
        )
        self._scope = ContextVar("gradwire scope", default=self._root)
        self._has_joined = False
        self._pushes = Pushes()
        _process.remember(self.close)

    def _run(
        self,
        operation: str,
        *args: Any,
        timeout: float | None = None,
        on: _core.Scope | None = None,
    ) -> Any:
        return self._scope.get().run(operation, on, timeout, args)

    def join(self) -> Self:
        """Enters the job and starts to serve, unless it has. `with` does this too."""
        if not self._has_joined:
            try:
                self._root.join()
            except BaseException:
                self.close()
                raise
            self._has_joined = True
        return self

    def serve(self) -> None:
        """Joins, serves until the job ends, and closes."""
        with self:
            self._root.wait()

    def close(self) -> None:
        """Waits for pushes, gives other work about ten seconds to finish, and leaves.

        It raises the error of any push whose result nobody has asked for. Closing the job's first
        node ends the job."""
        self._end(False, None)

    def shutdown(self, timeout: float | None = None) -> None:
        """Serves on until every worker has called this and all work is done, and then closes."""
        self._end(True, timeout)

    def _end(self, is_graceful: bool, timeout: float | None) -> None:
        try:
            self._pushes.settle(timeout)
        finally:
            self._root.close(is_graceful, timeout)
            _process.forget(self.close)

    def __enter__(self) -> Self:
        return self.join()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.close()
        except Error:
            if error is None:  # or else that is the one that matters
                raise

    @property
    def name(self) -> str:
        return str(self._run("describe", on=self._root)[0])

    @property
    def role(self) -> Role:
        return _ROLES[int(self._run("describe", on=self._root)[1])]

    @property
    def rank(self) -> int:
        return int(self._run("describe", on=self._root)[2])

    @property
    def address(self) -> str:
        """Where it listens, for others to join through."""
        return str(self._run("describe", on=self._root)[3])

    def count(self, role: Role = "worker") -> int:
        return int(self._run("count", number_of(role, _ROLES, "a role"), on=self._root))

    def register(self, function: Function, name: str | None = None) -> Function:
        """Offers a function to all nodes, by its own name unless given one. It is a decorator too.

        It runs on the node's threads, several calls at once. One that returns a Future answers
        with that future's result, and holds no thread meanwhile."""
        if not callable(function):
            raise InvalidError(f"{function!r} is not a function: a name comes second")
        if inspect.iscoroutinefunction(function):
            raise InvalidError("an async function cannot be registered: return a Future from it")
        current = self._scope

        def serve(scope: _core.Scope, args: list[Any]) -> Any:
            before = current.set(scope)
            try:
                result = function(*args)
                return result._inner if isinstance(result, Future) else result
            except BaseException as error:
                scope.fail(*as_failure(error))
            finally:
                current.reset(before)

        self._root.register(function.__name__ if name is None else name, serve)
        return function

    def caller(self) -> str:
        """In a registered function: the node that called it."""
        return str(self._run("caller"))

    def cancelled(self) -> bool:
        """In a registered function: whether nobody wants its result any more."""
        return bool(self._run("cancelled"))

    def call(self, to: str, function: str, /, *args: Any, timeout: float | None = None) -> Any:
        """Runs a function on the node `to`, and gives its result."""
        return self._scope.get().run("call", None, timeout, (to, function, args))

    def call_async(
        self, to: str, function: str, /, *args: Any, timeout: float | None = None
    ) -> Future[Any]:
        return Future(self._scope.get().run("call_async", None, timeout, (to, function, args)))

    def send(self, to: str, function: str, /, *args: Any, timeout: float | None = None) -> None:
        """A call with no answer. shutdown() waits for it, and close() does not."""
        self._run("send", to, function, args, timeout=timeout)

    def remote(
        self, to: str, function: str, /, *args: Any, timeout: float | None = None
    ) -> Reference:
        """Starts a call whose result stays on `to`."""
        reference: Reference = self._run("remote", to, function, args, timeout=timeout)
        return reference

    def share(self, value: Any) -> Reference:
        """A reference to a copy of the value, which this node owns."""
        reference: Reference = self._run("share", value)
        return reference

    def barrier(
        self, members: Sequence[str] | None = None, *, timeout: float | None = None
    ) -> None:
        """Waits until all the members, or else all workers, have called it."""
        self._run("barrier", members, timeout=timeout)

    def exchange(
        self, value: Any, members: Sequence[str] | None = None, *, timeout: float | None = None
    ) -> dict[str, Any]:
        """A barrier that gives each member's value by its name."""
        return dict(self._run("exchange", members, value, timeout=timeout))

    @contextmanager
    def _within(self, scope: _core.Scope) -> Iterator[None]:
        before = self._scope.set(scope)
        try:
            yield
        except BaseException:
            with suppress(Error):
                scope.end()
            raise
        else:
            scope.end()
        finally:
            self._scope.reset(before)

    @contextmanager
    def scope(
        self, label: str | None = None, *, timeout: float | None = None, step: bool = False
    ) -> Iterator[None]:
        """A block with one deadline for all of it, and a label in traces. A `step` is what traces
        explain and metrics count."""
        with self._within(self._scope.get().nest(timeout, label, step)):
            yield

    @contextmanager
    def trace(
        self, file: Path, *, whole_job: bool = False, every: int = 0, details: bool = False
    ) -> Iterator[None]:
        """Writes a trace of the block's work on all nodes. The options are gw_trace's."""
        with self._within(self._run("trace", os.fspath(file), whole_job, every, details)):
            yield

    def record(self, name: str, value: float, step: int) -> None:
        """A point on a curve in the `tensorboard` folder."""
        self._run("record_scalar", name, step, float(value))
