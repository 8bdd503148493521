from collections.abc import Callable
from typing import Any, Generic, NoReturn, Self, TypeVar

import torch

from .._errors import ClosedError, InvalidError
from .._references import Reference
from . import _runtime, autograd
from ._calls import Kept, call_and_wait, create_remotely, start_call
from ._failures import Failure
from ._messages import Call, Referring
from ._runtime import UNSET_TIMEOUT, Runtime, WorkerInfo

T = TypeVar("T")
_UNKNOWN: Any = object()


class RRef(Referring, Generic[T]):
    """An object that stays on its owner, for as long as any worker holds a reference to it."""

    def __init__(self, value: T, type_hint: Any = None) -> None:
        self._runtime = _runtime.current()
        self._reference: Reference = self._runtime.job.share(Kept.token_for(value))
        self._owner: str | None = self._runtime.me.name
        self._outcome: T | Failure = value
        self._is_confirmed = True

    def _as_reference(self) -> Reference:
        self._open_runtime()
        return self._reference

    @classmethod
    def _from_reference(cls, reference: Reference) -> Self:
        rref = cls.__new__(cls)
        rref._runtime, rref._reference = _runtime.current(), reference
        rref._owner, rref._outcome, rref._is_confirmed = None, _UNKNOWN, True
        return rref

    def __reduce__(self) -> NoReturn:
        raise InvalidError("an RRef can only be pickled as a part of a call")

    def __repr__(self) -> str:
        if self._runtime is not _runtime.running:
            return "RRef(after shutdown)"
        return f"{'Owner' if self.is_owner() else 'User'}RRef(owner={self.owner_name()})"

    def _open_runtime(self) -> Runtime:
        if self._runtime is not _runtime.running:
            raise ClosedError("the RRef's job has been shut down")
        return self._runtime

    def owner_name(self) -> str:
        if self._owner is None:
            self._owner = _runtime.worker_name(self._reference.owner)
        return self._owner

    def owner(self) -> WorkerInfo:
        return self._open_runtime().find(self.owner_name())

    def is_owner(self) -> bool:
        return self.owner_name() == self._runtime.me.name

    def confirmed_by_owner(self) -> bool:
        """Always true, though for one from remote() it may take a round trip to make it so."""
        if not self._is_confirmed:
            self._runtime.job.call(self._reference.owner, "gw.ping")  # which follows the request
            self._is_confirmed = True
        return True

    def _local_outcome(self, timeout: float = UNSET_TIMEOUT) -> T | Failure:
        if self._outcome is _UNKNOWN:
            self._outcome = Kept.value_of(self._reference, self._runtime.seconds(timeout))
        return self._outcome

    def _local_value(self, timeout: float) -> T:
        outcome = self._local_outcome(timeout)
        if isinstance(outcome, Failure):
            outcome.throw()
        return outcome

    def local_value(self) -> T:
        """On the owner, the object itself, once there is one."""
        if not self.is_owner():
            raise InvalidError(
                f"local_value() is for the owner, {self.owner_name()}, and this is "
                f"{self._runtime.me.name}: to_here() brings a copy"
            )
        return self._local_value(0)

    def to_here(self, timeout: float = UNSET_TIMEOUT) -> T:
        """A copy of the object, or on the owner the object itself."""
        if self.is_owner():
            return self._local_value(timeout)
        call: Call = RRef._local_outcome, (self, 0), {}
        value: T = call_and_wait(
            self._open_runtime(), self.owner_name(), call, timeout, "torch.to_here"
        )
        return value

    def rpc_sync(self, timeout: float = UNSET_TIMEOUT) -> Any:
        """`rref.rpc_sync().method(x)` runs the object's method on its owner. So do the next two."""
        return _Proxy(self, call_and_wait, timeout)

    def rpc_async(self, timeout: float = UNSET_TIMEOUT) -> Any:
        return _Proxy(self, start_call, timeout)

    def remote(self, timeout: float = UNSET_TIMEOUT) -> Any:
        return _Proxy(self, create, timeout)

    def backward(self, dist_autograd_ctx_id: int = -1, retain_graph: bool = False) -> None:
        """A backward pass from the object, which is a loss. With no context it is a local one."""
        if dist_autograd_ctx_id == -1:
            if not self.is_owner():
                raise InvalidError("User RRefs require 'dist_autograd_ctx_id' to be specified")
            torch.autograd.backward(self._loss(), retain_graph=retain_graph)
            return
        with autograd._within(dist_autograd_ctx_id):
            autograd.backward(dist_autograd_ctx_id, [self._loss()], retain_graph)

    def _loss(self) -> torch.Tensor:
        loss = self.to_here()
        if not isinstance(loss, torch.Tensor):
            raise InvalidError(f"RRef should contain a tensor for .backward(), not {type(loss)}")
        return loss


def create(runtime: Runtime, to: _runtime.Worker, call: Call, timeout: float) -> RRef[Any]:
    rref: RRef[Any] = RRef._from_reference(create_remotely(runtime, to, call, timeout))
    rref._is_confirmed = False
    return rref


def _method_of(rref: RRef[Any], name: str) -> Any:
    return getattr(rref.local_value(), name)


class _Method:
    """Unpickled on the owner, it is the object's own method."""

    def __init__(self, rref: RRef[Any], name: str, style: Callable[..., Any], timeout: float):
        self.__qualname__ = name
        self._rref, self._style, self._timeout = rref, style, timeout

    def __reduce__(self) -> tuple[Any, ...]:
        return _method_of, (self._rref, self.__qualname__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        runtime, owner = self._rref._open_runtime(), self._rref.owner_name()
        return self._style(runtime, owner, (self, args, kwargs), self._timeout)


class _Proxy:
    def __init__(self, rref: RRef[Any], style: Callable[..., Any], timeout: float) -> None:
        self.__terms = rref, style, timeout

    def __getattr__(self, name: str) -> _Method:
        rref, style, timeout = self.__terms
        return _Method(rref, name, style, timeout)
