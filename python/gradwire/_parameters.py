"""Handles of the weights that servers keep. One thread's pushes and pulls keep their order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from . import _core
from ._errors import InvalidError, number_of
from ._futures import Future
from ._node import Node
from ._optimizers import c_name
from ._references import Reference
from ._values import Array

Consistency = Literal["asynchronous", "synchronous", "bounded_staleness"]
Pooling = Literal["mean", "sum", "none"]

CONSISTENCIES = ("asynchronous", "synchronous", "bounded_staleness")
_POOLINGS = ("mean", "sum", "none")


@dataclass(frozen=True)
class Uniform:
    """First values for a table's rows."""

    low: float
    high: float


@dataclass(frozen=True)
class Normal:
    """First values for a table's rows."""

    mean: float = 0.0
    std: float = 1.0


class LiveOptimizer:
    """A parameter's optimizer as its servers have it now. A change holds for all workers."""

    __slots__ = ("_inner", "_node")

    def __init__(self, node: Node, inner: _core.Scope) -> None:
        self._node = node
        self._inner = inner

    def __getitem__(self, setting: str) -> float:
        """By its keyword, or "beta1", "beta2", "steps" or "scheduled_lr"."""
        return float(self._node._run("get_setting", c_name(setting), on=self._inner))

    def __setitem__(self, setting: str, value: float) -> None:
        self._node._run("set_setting", c_name(setting), value, on=self._inner)

    @property
    def lr(self) -> float:
        return self["lr"]

    @lr.setter
    def lr(self, value: float) -> None:
        self["lr"] = value


class _Weights(Reference):
    def __init__(self, name: str, reference: Reference) -> None:
        super().__init__(reference._node, reference._handle)
        self.name = name

    def __repr__(self) -> str:
        return f"<gradwire.{type(self).__name__} {self.name!r}>"

    def _run(self, operation: str, *args: Any) -> Any:
        return self._node._run(operation, self._handle, *args)

    def _array(self, operation: str, *args: Any) -> Array:
        result: Array = self._run(operation, *args)
        return result

    def _start_push(self, *args: Any) -> Future[None]:
        return self._node._pushes.add(self._run("push_async", *args))

    def info(self) -> dict[str, Any]:
        """As gw_parameter_info gives it."""
        facts = dict(self._run("parameter_info"))
        return facts | {"consistency": CONSISTENCIES[facts["consistency"]]}

    @cached_property
    def _optimizer(self) -> LiveOptimizer:
        settings = self.info()["optimizer"]
        if settings is None:
            raise InvalidError(f"{self.name!r} is frozen, and so has no optimizer")
        return LiveOptimizer(self._node, self._run("optimizer", settings))

    @property
    def optimizer(self) -> LiveOptimizer:
        return self._optimizer

    def join_rounds(self) -> None:
        """The next round waits for this node."""
        self._run("join_rounds")

    def leave_rounds(self) -> None:
        """No round waits for this node any more."""
        self._run("leave_rounds")


class Parameter(_Weights):
    """A dense array. Its gradients have its type and shape, and may be Sparse."""

    def pull(self) -> Array:
        return self._array("fetch")

    def pull_async(self) -> Future[Array]:
        return self.fetch_async()

    def push(self, gradient: Any) -> None:
        """Returns once it is applied. None takes a round without one."""
        self._run("push", gradient)

    def push_async(self, gradient: Any) -> Future[None]:
        return self._start_push(gradient)

    def push_pull(self, gradient: Any) -> Array:
        """Both, in one round trip."""
        return self._array("push_pull", gradient)


def _as_indices(given: Any) -> Any:
    """Integers as int64, and strings as a list."""
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        return given
    array = np.asarray(given)
    if array.dtype.kind == "f" and isinstance(given, list) and all(type(k) is int for k in given):
        array = np.array([key % 2**64 for key in given], np.uint64)  # some are past int64
    if array.dtype.kind in "UO":
        return array.tolist()
    is_whole = array.dtype.kind in "iu" or not array.size
    return array.astype(np.int64, copy=False) if is_whole else array


class Table(_Weights):
    """A row of float32 for every key. The keys are integers in any shape, or a list of strings."""

    def lookup(
        self,
        keys: Any,
        *,
        pooling: Pooling = "none",
        offsets: Any = None,
        weights: Any = None,
        read_only: bool = False,
    ) -> Array:
        """Each key's row, or with `pooling` each bag's, as in torch.nn.EmbeddingBag."""
        return self._array("lookup", *self._request(keys, pooling, offsets, weights), read_only)

    def lookup_async(
        self,
        keys: Any,
        *,
        pooling: Pooling = "none",
        offsets: Any = None,
        weights: Any = None,
        read_only: bool = False,
    ) -> Future[Array]:
        request = self._request(keys, pooling, offsets, weights)
        return Future(self._run("lookup_async", *request, read_only))

    def _keys(self, keys: Any) -> Any:
        is_list = isinstance(keys, list | tuple)
        if is_list and (isinstance(keys[0], str) if keys else self.info()["string_keys"]):
            return keys
        return _as_indices(keys)

    def _request(self, keys: Any, pooling: Pooling, offsets: Any, weights: Any) -> tuple[Any, ...]:
        starts = None if offsets is None else _as_indices(offsets)
        return self._keys(keys), number_of(pooling, _POOLINGS, "pooling"), starts, weights

    def push(self, keys: Any, gradients: Any) -> None:
        """A row for each key. Those of a repeated key add up."""
        self._run("push", gradients, self._keys(keys))

    def push_async(self, keys: Any, gradients: Any) -> Future[None]:
        return self._start_push(gradients, self._keys(keys))

    def push_pull(self, keys: Any, gradients: Any) -> Array:
        """A push and a lookup of its keys, in one round trip."""
        return self._array("push_pull", gradients, self._keys(keys))
