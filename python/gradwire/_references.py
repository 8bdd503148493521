from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import ClosedError
from ._futures import Future

if TYPE_CHECKING:
    from ._node import Node


class Reference:
    """A value that some node owns, for as long as any node holds a reference to it."""

    __slots__ = ("_handle", "_node")

    def __init__(self, node: "Node | None", handle: _core.Handle) -> None:
        if node is None:
            raise ClosedError("the node is closed")
        self._node = node
        self._handle = handle

    @property
    def owner(self) -> str:
        return str(self._node._run("owner", self._handle))

    def fetch(self, *, timeout: float | None = None) -> Any:
        """A copy of the value, once there is one."""
        return self._node._run("fetch", self._handle, timeout=timeout)

    def fetch_async(self, *, timeout: float | None = None) -> Future[Any]:
        return Future(self._node._run("fetch_async", self._handle, timeout=timeout))

    def call(self, method: str, /, *args: Any, timeout: float | None = None) -> Any:
        """Runs a method of an object that a C program has shared."""
        return self._node._run("call_method", self._handle, method, args, timeout=timeout)
