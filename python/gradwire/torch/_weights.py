"""Keeps an optimizer's step, which writes in place, from disturbing other trainers' graphs.

In a context, what ops save is listed here. Before a step, a graph that still holds a weight's
memory is given a copy. The weight itself never moves, since another thread may be reading it."""

import threading
import time
import warnings
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel as _TheirDataParallel
from torch.optim.optimizer import register_optimizer_step_pre_hook

# Many threads may read the weights, or one may write them. Each puts itself down before it looks
# for the others, so that the usual case needs no lock. A thread never waits for itself, and a
# writer that waits lets new readers by now and then, in case an old one is waiting for them.
_readers: list[int] = []
_writers: list[int] = []
_turn_to_write = threading.RLock()
_NAP, _LONGEST_HOLD_UP = 0.0001, 0.5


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
            give_way_at = time.monotonic() + _LONGEST_HOLD_UP
            try:
                while _readers and me not in _readers and len(_writers) == 1:
                    if time.monotonic() > give_way_at:
                        break
                    time.sleep(_NAP)
                else:
                    return
            except BaseException:
                self.__exit__()
                raise
            self.__exit__()
            time.sleep(_LONGEST_HOLD_UP / 10)

    def __exit__(self, *details: object) -> None:
        _writers.pop()
        _turn_to_write.release()


reading, writing = _Reading(), _Writing()


class _Saved:
    __slots__ = ("__weakref__", "tensor", "version")
    tensor: torch.Tensor
    version: int


_live: set[weakref.ref[_Saved]] = set()


def _pack(tensor: torch.Tensor) -> _Saved:
    if _TheirDataParallel._active_ddp_module is not None:
        warnings.warn(
            "PyTorch's DistributedDataParallel does not average a context's gradients: use "
            "gradwire.torch.nn's",
            stacklevel=1,
        )
    saved = _Saved()
    saved.tensor, saved.version = tensor.detach(), tensor._version
    _live.add(weakref.ref(saved, _live.discard))
    if _writers:  # the op is to compute with, and so save, what that step leaves
        with reading:
            saved.tensor, saved.version = tensor.detach(), tensor._version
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


def _memory_of(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage()._cdata if torch._C._has_storage(tensor) else 0


def spare_graphs(weights: Iterable[torch.Tensor]) -> None:
    """To be called while `writing`, before the weights are changed."""
    if not _live:
        return
    changing = set(map(_memory_of, weights)) - {0}
    copies: dict[Any, torch.Tensor] = {}
    for reference in _live.copy():
        saved = reference()
        if saved and _memory_of(old := saved.tensor) in changing and old._version == saved.version:
            view = old.data_ptr(), old.dtype, old.shape, old.stride()
            if view not in copies:
                copies[view] = old.clone()
            saved.tensor, saved.version = copies[view], copies[view]._version


def _before_any_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
    if _live:
        with writing:
            spare_graphs(each for group in optimizer.param_groups for each in group["params"])


register_optimizer_step_pre_hook(_before_any_step)
