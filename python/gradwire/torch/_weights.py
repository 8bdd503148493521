"""Keeps an optimizer's step, which writes in place, from disturbing other trainers' graphs.

In a context, what ops save of a weight is listed here. Before a step, those that a live graph still
holds are given a copy. The weight itself never moves, since another thread may be reading it."""

import threading
import time
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

# Many threads may read the weights, or one may write them. Each puts itself down before it looks
# for the others, so that the usual case needs no lock. Readers never wait for a writer that is
# itself waiting, and a thread never waits for itself, so all of it nests.
_readers: list[int] = []
_writers: list[int] = []
_turn_to_write = threading.RLock()
_NAP = 0.0001


class _Reading:
    def __enter__(self) -> None:
        me = threading.get_ident()
        _readers.append(me)
        while _writers and me not in _writers and _readers.count(me) == 1:
            _readers.remove(me)
            with _turn_to_write:
                _readers.append(me)

    def __exit__(self, *details: object) -> None:
        _readers.remove(threading.get_ident())


class _Writing:
    def __enter__(self) -> None:
        me = threading.get_ident()
        while True:
            _turn_to_write.acquire()
            _writers.append(me)
            if not _readers or me in _readers or len(_writers) > 1:
                return
            self.__exit__()
            time.sleep(_NAP)

    def __exit__(self, *details: object) -> None:
        _writers.pop()
        _turn_to_write.release()


reading, writing = _Reading(), _Writing()


class _Saved:
    __slots__ = ("__weakref__", "tensor", "version", "weight")
    tensor: torch.Tensor
    version: int
    weight: torch.Tensor | None  # whose memory it shares


_saved_weights: set[weakref.ref[_Saved]] = set()


def weight_under(tensor: torch.Tensor) -> torch.Tensor | None:
    """The leaf that the tensor is, or is a view of, if that learns."""
    base = tensor._base
    base = tensor if base is None else base
    return base if base.requires_grad and base.is_leaf else None


def _pack(tensor: torch.Tensor) -> _Saved:
    saved = _Saved()
    saved.tensor, saved.weight = tensor.detach(), weight_under(tensor)
    if saved.weight is None:
        saved.version = tensor._version
        return saved
    with reading:
        saved.version = tensor._version
        _saved_weights.add(weakref.ref(saved, _saved_weights.discard))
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
    """To be called while `writing`, before the weights are changed."""
    if not _saved_weights:
        return
    changing = set(map(id, weights))
    copies: dict[Any, torch.Tensor] = {}
    for reference in _saved_weights.copy():
        saved = reference()
        if saved and id(saved.weight) in changing and saved.tensor._version == saved.version:
            old = saved.tensor
            view = id(old) if old.is_sparse else (old.data_ptr(), old.shape, old.stride())
            if view not in copies:
                copies[view] = old.clone()
            saved.tensor, saved.version, saved.weight = copies[view], copies[view]._version, None
            _saved_weights.discard(reference)


def _before_any_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
    if _saved_weights:
        with writing:
            spare_graphs(each for group in optimizer.param_groups for each in group["params"])


register_optimizer_step_pre_hook(_before_any_step)
