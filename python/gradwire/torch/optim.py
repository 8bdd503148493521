"""In place of torch.distributed.optim."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from .._errors import InvalidError
from . import _runtime, _weights
from ._calls import call_together
from ._graph import share_by_id
from ._rref import RRef

__all__ = ["DistributedOptimizer"]

State = dict[str, Any]


def _can_be_fused(kind: Any, parameters: list[torch.Tensor], kwargs: dict[str, Any]) -> bool:
    """PyTorch's fused Adam is the same update in one pass over memory, but not its default."""
    return (
        kind in (torch.optim.Adam, torch.optim.AdamW)
        and not kwargs.keys() & {"fused", "foreach", "differentiable", "capturable"}
        and all(
            isinstance(each, torch.Tensor)
            and each.dtype in (torch.float32, torch.float64)
            and not each.is_sparse
            and each.is_contiguous()
            for each in parameters
        )
    )


def _alias_of(parameter: torch.Tensor) -> torch.Tensor:
    """The same memory, with a count of changes of its own. If the parameter's moved while another
    thread's op was saving it, PyTorch would fail that op."""
    if not isinstance(parameter, torch.Tensor) or not parameter.is_leaf:
        raise InvalidError(f"only a leaf tensor can be optimized, and not {type(parameter)}")
    alias = torch.nn.Parameter(parameter.data, parameter.requires_grad)
    vars(alias).update(vars(parameter))
    return alias


class _Part:
    """The optimizer of the parameters that one worker owns."""

    def __init__(self, kind: Any, rrefs: list[RRef[Any]], args: Any, kwargs: Any) -> None:
        self._parameters: list[torch.Tensor] = [rref.local_value() for rref in rrefs]
        self._is_fused_unasked = _can_be_fused(kind, self._parameters, kwargs)
        if self._is_fused_unasked:
            kwargs = kwargs | {"fused": True}
        self._aliases = list(map(_alias_of, self._parameters))
        self._optimizer = kind(self._aliases, *args, **kwargs)

    def _gradients(self, context_id: int) -> dict[torch.Tensor, torch.Tensor]:
        """The context's own table. One that never reached this worker has nothing."""
        share = _runtime.current().shares.get(context_id)
        return share.gradients if share else {}

    def step(self, context_id: int) -> None:
        gradients = self._gradients(context_id)
        with _weights.writing:
            _weights.spare_graphs(self._parameters)
            try:
                for alias, parameter in zip(self._aliases, self._parameters, strict=True):
                    self._follow(alias, parameter)
                    alias.grad = gradients.get(parameter)
                self._optimizer.step()
            finally:
                for alias in self._aliases:
                    alias.grad = None

    def _follow(self, alias: torch.Tensor, parameter: torch.Tensor) -> None:
        """The program may have given the parameter other memory, or even another layout."""
        is_rearranged = not alias.is_sparse and alias.stride() != parameter.stride()
        alias.data = parameter.data
        if is_rearranged:
            self._lay_out_state(alias)

    def _lay_out_state(self, alias: torch.Tensor) -> None:
        """Fused optimizers take it for granted that all is laid out alike."""
        state = getattr(self._optimizer, "state", {}).get(alias, {})
        for name, value in state.items():
            if isinstance(value, torch.Tensor) and value.shape == alias.shape and value.dim():
                if value.layout == alias.layout == torch.strided:
                    state[name] = torch.empty_like(alias, dtype=value.dtype).copy_(value)

    def norms(self, context_id: int, norm_type: float) -> list[float]:
        found = map(self._gradients(context_id).get, self._parameters)
        elements = [g.coalesce().values() if g.is_sparse else g for g in found if g is not None]
        return [
            torch.linalg.vector_norm(
                each.to(torch.promote_types(each.dtype, torch.float32)), norm_type
            ).item()
            for each in elements
            if each.numel()
        ]

    def _change(self, context_id: int, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
        gradients = self._gradients(context_id)
        for parameter in set(self._parameters) & gradients.keys():
            gradients[parameter] = change(gradients[parameter])

    def scale(self, context_id: int, factor: float) -> None:
        self._change(context_id, lambda gradient: gradient * factor)

    def clamp(self, context_id: int, limit: float) -> None:
        def clamped(gradient: torch.Tensor) -> torch.Tensor:
            if not gradient.is_sparse:
                return gradient.clamp(-limit, limit)
            summed = gradient.coalesce().clone()
            summed.values().clamp_(-limit, limit)
            return summed

        self._change(context_id, clamped)

    def lr(self) -> Any:
        return self._optimizer.param_groups[0]["lr"]

    def set_lr(self, lr: float) -> None:
        with _weights.writing:
            for group in self._optimizer.param_groups:
                group["lr"] = lr

    def state_dict(self) -> Any:
        with _weights.reading:
            state = copy.deepcopy(self._optimizer.state_dict())
        if self._is_fused_unasked:
            state["param_groups"][0]["fused"] = None
        return state

    def load_state_dict(self, state: State) -> None:
        state = copy.deepcopy(state)
        if self._is_fused_unasked:
            state["param_groups"][0] |= {"fused": True, "foreach": None}
        with _weights.writing:
            self._optimizer.load_state_dict(state)
            for alias in self._aliases:
                self._lay_out_state(alias)


def _create_part(*args: Any) -> RRef[_Part]:
    return RRef(_Part(*args))


def _ask_part(part: RRef[_Part], method: Callable[..., Any], *args: Any) -> Any:
    return method(part.local_value(), *args)


class DistributedOptimizer:
    """Builds `optimizer_class(parameters, *args, **kwargs)` on each worker that owns any of them.

    A worker's steps take turns. Each leaves other contexts' graphs with the weights they saved."""

    def __init__(
        self, optimizer_class: Any, params_rref: Iterable[RRef[Any]], *args: Any, **kwargs: Any
    ) -> None:
        rrefs = list(params_rref)
        if not rrefs or not all(isinstance(rref, RRef) for rref in rrefs):
            raise InvalidError("an optimizer needs one or more parameters, each as an RRef")
        self._places: dict[str, list[int]] = {}  # in the list, of each owner's
        for place, rref in enumerate(rrefs):
            self._places.setdefault(rref.owner_name(), []).append(place)
        requests = {
            owner: (optimizer_class, [rrefs[place] for place in places], args, kwargs)
            for owner, places in self._places.items()
        }
        self._parts = dict(zip(requests, call_together(_create_part, requests), strict=True))

    def _ask_all(self, method: Callable[..., Any], *args: Any) -> list[Any]:
        requests = {owner: (part, method, *args) for owner, part in self._parts.items()}
        return call_together(_ask_part, requests)

    def _ask_about(self, context_id: int, method: Callable[..., Any], *args: Any) -> list[Any]:
        share_by_id(_runtime.current(), context_id)  # or a closed one would seem to be empty
        return self._ask_all(method, context_id, *args)

    def step(self, context_id: int) -> None:
        """Applies the context's gradients. A parameter that has none is left as it is."""
        self._ask_about(context_id, _Part.step)

    def clip_grad_norm_(self, context_id: int, max_norm: float, norm_type: float = 2.0) -> float:
        """As torch.nn.utils' does, over all owners. Gives the norm from before."""
        norms = [*itertools.chain(*self._ask_about(context_id, _Part.norms, float(norm_type)))]
        together = torch.tensor(norms or [0.0], dtype=torch.float64)
        total: float = torch.linalg.vector_norm(together, float(norm_type)).item()
        factor = max_norm / (total + 1e-6)
        if factor < 1 or math.isnan(factor):
            self._ask_about(context_id, _Part.scale, factor)
        return total

    def clip_grad_value_(self, context_id: int, clip_value: float) -> None:
        self._ask_about(context_id, _Part.clamp, float(clip_value))

    @property
    def lr(self) -> float:
        return float(self._ask_all(_Part.lr)[0])

    @lr.setter
    def lr(self, lr: float) -> None:
        if not 0 <= lr < math.inf:
            raise InvalidError(f"a learning rate cannot be {lr}")
        self._ask_all(_Part.set_lr, lr)

    def state_dict(self) -> State:
        """What a local optimizer of the same list would give, whoever owns the parameters."""
        parts = self._ask_all(_Part.state_dict)
        state = {
            places[index]: entry
            for places, part in zip(self._places.values(), parts, strict=True)
            for index, entry in part["state"].items()
        }
        group = _only_group(parts[0]) | {"params": list(range(self._count()))}
        return {"state": dict(sorted(state.items())), "param_groups": [group]}

    def load_state_dict(self, state_dict: State) -> None:
        group = _only_group(state_dict)
        keys: Sequence[Any] = group["params"]
        if len(keys) != self._count():
            raise InvalidError(f"the state is of {len(keys)} parameters, not {self._count()}")
        group.pop("param_names", None)

        def part_for(places: list[int]) -> State:
            entries = (state_dict["state"].get(keys[place]) for place in places)
            state = {index: entry for index, entry in enumerate(entries) if entry is not None}
            return {"state": state, "param_groups": [group | {"params": list(range(len(places)))}]}

        requests = {
            owner: (self._parts[owner], _Part.load_state_dict, part_for(places))
            for owner, places in self._places.items()
        }
        call_together(_ask_part, requests)

    def _count(self) -> int:
        return sum(map(len, self._places.values()))


def _only_group(state: State) -> State:
    groups = state["param_groups"]
    if len(groups) != 1:
        raise InvalidError(f"the state must have one group of parameters, not {len(groups)}")
    return dict(groups[0])
