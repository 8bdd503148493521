"""Holds tensors' hooks back while a pass gathers a gradient in parts, to run them on the whole."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch

Table = dict[Any, Any]  # a tensor's hooks, by their handles


class _Thread(threading.local):
    held: frozenset[int] = frozenset()  # the ids of tables


_thread = _Thread()


class _Holdable:
    """Takes a hook's place in its table, which other threads' passes use too."""

    def __init__(self, table: int, hook: Callable[[Any], Any]) -> None:
        self.table, self.hook = table, hook

    def __call__(self, gradient: torch.Tensor) -> Any:
        return None if self.table in _thread.held else self.hook(gradient)


def table_of(tensor: torch.Tensor) -> Table:
    """Where its hooks are, and where later ones will be."""
    if tensor._backward_hooks is None:
        tensor.register_hook(id).remove()  # type: ignore[no-untyped-call]
    return tensor._backward_hooks  # type: ignore[return-value]


def held_back(all_tables: Iterable[Table | None], work: Callable[[], Any]) -> Any:
    """What the work gives, with no hook of those tables run on this thread meanwhile."""
    tables = [table for table in all_tables if table]
    if not tables:
        return work()
    for table in tables:
        for key, hook in list(table.items()):
            if not isinstance(hook, _Holdable):
                table[key] = _Holdable(id(table), hook)
    before, _thread.held = _thread.held, frozenset(map(id, tables))
    try:
        return work()
    finally:
        _thread.held = before


def run(table: Table | None, gradient: torch.Tensor) -> torch.Tensor:
    for hook in list((table or {}).values()):
        changed = hook(gradient)
        if changed is not None and (changed.shape, changed.dtype) != (
            gradient.shape,
            gradient.dtype,
        ):
            raise RuntimeError("a hook has changed the type or the shape of a gradient")
        gradient = gradient if changed is None else changed
    return gradient
