"""In place of torch.distributed.rpc.functions."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from .._calls import DEFERS

__all__ = ["async_execution"]

P = ParamSpec("P")
T = TypeVar("T")


def async_execution(fn: Callable[P, T]) -> Callable[P, T]:
    """For a function that returns a Future: the call is answered with that future's result, and
    holds no thread meanwhile."""

    @functools.wraps(fn)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        return fn(*args, **kwargs)

    setattr(wrapper, DEFERS, fn)
    return wrapper
