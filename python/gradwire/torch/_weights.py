"""Keeps an optimizer's step, which writes in place, from disturbing other trainers' graphs.

In a context, what ops save of a weight is listed here. Before a step, those that a live graph still
holds are given a copy. The weight itself never moves, since another thread may be reading it."""

import itertools
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook


class _Guard:
    """Many readers or one writer, who may read too. `with` reads.

    Readers never wait for a writer that is itself waiting, so they may nest."""

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._readers = 0
        self._writer: int | None = None

    def __enter__(self) -> None:
        with self._changed:
            while self._writer not in (None, threading.get_ident()):
                self._changed.wait()
            self._readers += 1
        _thread.reads += 1

    def __exit__(self, *details: object) -> None:
        _thread.reads -= 1
        with self._changed:
            self._readers -= 1
            self._changed.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A thread that has it already, such as a hook's that steps an optimizer, just goes on."""
        if _thread.reads or self._writer == threading.get_ident():
            yield
            return
        with self._changed:
            self._changed.wait_for(lambda: not self._readers and self._writer is None)
            self._writer = threading.get_ident()
        try:
            yield
        finally:
            with self._changed:
                self._writer = None
                self._changed.notify_all()


class _Thread(threading.local):
    reads = 0


class _Saved:
    __slots__ = ("__weakref__", "tensor", "version", "weight")

    def __init__(self, tensor: torch.Tensor) -> None:
        self.keep(tensor.detach())

    def keep(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.version = tensor._version
        self.weight: torch.Tensor | None = None  # whose memory it shares


_thread = _Thread()
guard = _Guard()
_saved_weights: weakref.WeakValueDictionary[int, _Saved] = weakref.WeakValueDictionary()
_numbers = itertools.count()


def weight_under(tensor: torch.Tensor) -> torch.Tensor | None:
    """The leaf that the tensor is, or is a view of, if that learns."""
    base = tensor._base
    base = tensor if base is None else base
    return base if base.requires_grad and base.is_leaf else None


def _pack(tensor: torch.Tensor) -> _Saved:
    weight = weight_under(tensor)
    if weight is None:
        return _Saved(tensor)
    with guard:
        saved = _saved_weights[next(_numbers)] = _Saved(tensor)
        saved.weight = weight
    return saved


def _unpack(saved: _Saved) -> torch.Tensor:
    if saved.tensor._version != saved.version:  # with hooks, PyTorch does not check
        raise RuntimeError(
            f"a tensor of {list(saved.tensor.shape)} that is needed for gradient computation has "
            "been modified by an inplace operation"
        )
    return saved.tensor


# It has no state of its own, and so serves every thread.
protection = torch.autograd.graph.saved_tensors_hooks(_pack, _unpack)


def spare_graphs(weights: Iterable[torch.Tensor]) -> None:
    """To be called with the guard held for writing, before the weights are changed."""
    changing = set(map(id, weights))
    copies: dict[Any, torch.Tensor] = {}
    for reference in _saved_weights.valuerefs():
        saved = reference()
        if saved and id(saved.weight) in changing and saved.tensor._version == saved.version:
            old = saved.tensor
            view = id(old) if old.is_sparse else (old.data_ptr(), old.shape, old.stride())
            if view not in copies:
                copies[view] = old.clone()
            saved.keep(copies[view])


def _before_any_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
    if _saved_weights:
        with guard.writing():
            spare_graphs(each for group in optimizer.param_groups for each in group["params"])


register_optimizer_step_pre_hook(_before_any_step)
