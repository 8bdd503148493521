from collections.abc import Sequence
from typing import Any, Literal, Self

from . import _core
from ._errors import number_of
from ._futures import Future
from ._node import Node
from ._values import Array

Reducer = Literal["sum", "average", "product", "min", "max"]
_REDUCERS = ("sum", "average", "product", "min", "max")


def _reducer(name: Reducer) -> int:
    return number_of(name, _REDUCERS, "a reducer")


class Group:
    """Nodes that all run the same collectives in the same order, one thread at a time.

    Each gives new arrays, and leaves its arguments as they were. gradwire/group.h has the errors.
    """

    def __init__(self, node: Node, inner: _core.Scope) -> None:
        self._node = node
        self._inner = inner
        self.members: tuple[str, ...] = tuple(self._run("members"))
        self.rank = self.members.index(node.name)
        self.size = len(self.members)

    def _run(self, operation: str, *args: Any) -> Any:
        return self._node._run(operation, *args, on=self._inner)

    def _array(self, operation: str, *args: Any) -> Array:
        result: Array = self._run(operation, *args)
        return result

    def all_reduce(self, x: Any, op: Reducer = "sum") -> Array:
        return self._array("all_reduce", x, _reducer(op))

    def all_reduce_async(self, x: Any, op: Reducer = "sum") -> Future[Array]:
        return Future(self._run("all_reduce_async", x, _reducer(op)))

    def reduce(self, x: Any, root: int, op: Reducer = "sum") -> Array | None:
        result = self._array("reduce", x, _reducer(op), root)
        return result if self.rank == root else None

    def broadcast(self, x: Any, root: int) -> Array:
        """The root's `x`. The others' must have its type and shape."""
        return self._array("broadcast", x, root)

    def all_gather(self, x: Any) -> list[Array]:
        return list(self._run("all_gather", x))

    def gather(self, x: Any, root: int) -> list[Array] | None:
        parts: list[Array] | None = self._run("gather", x, root)
        return parts

    def scatter(self, parts: Sequence[Any] | None, root: int) -> Array:
        return self._array("scatter", [] if parts is None else list(parts), root)

    def all_to_all(self, parts: Sequence[Any]) -> list[Array]:
        return list(self._run("all_to_all", list(parts)))

    def reduce_scatter(self, parts: Sequence[Any], op: Reducer = "sum") -> Array:
        return self._array("reduce_scatter", list(parts), _reducer(op))

    def barrier(self) -> None:
        self._run("group_barrier")

    def reform(self) -> "Group":
        """A new group of the living members, all of which must call this."""
        return Group(self._node, self._run("reform"))

    def close(self) -> None:
        self._inner.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()
