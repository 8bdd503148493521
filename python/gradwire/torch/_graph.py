"""One node's share of a context: PyTorch's graph, cut into ops that gradwire's engine can order.

A tensor that is sent is traced back to its sources, which are tensors that arrived or were sent
before. All that have the same sources form a segment, which is one op of gradwire's. Once each of
them has its gradient, or word that none will come, PyTorch goes back through the segment in one
call. gradwire does all the rest: the edges, unused results, failures and traces."""

import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.autograd.graph import GradientEdge, _engine_run_backward, get_gradient_edge

from .. import _core
from .._errors import NotFoundError, as_failure
from .._values import Array
from . import _hooks, _weights
from ._reach import Node, Reach, Source, arrival, trace_back
from ._runtime import Runtime
from ._spans import OpSpans

Backward = Callable[[Array, bool], list[Any]]

_NUMBER_BITS = 48  # of a context's id, below its opener's
_TURN = np.ones((), np.float32)  # the gradient of an op that is only to have its turn

current_share: ContextVar["Share | None"] = ContextVar("gradwire context", default=None)


@dataclass(eq=False)
class _Segment:
    sources: list[Source]
    held: list[Source]  # those whose hooks run later
    handle: _core.Handle = field(init=False)
    waiting: list[tuple[GradientEdge, torch.Tensor, set[Node]]] = field(default_factory=list)
    overlaps: bool = False  # another, which needs the same saved tensors


@dataclass(eq=False)
class Follower:
    """Acts at the end of this node's part of each pass that reaches any of its leaves."""

    order: int  # among a node's followers
    leaves: frozenset[int]  # by their ids
    act: Callable[["Share"], None]


class _Within:
    """Has this thread work in a context, of which the scope must be."""

    def __init__(self, share: "Share", scope: _core.Scope) -> None:
        self.share, self._scope = share, scope

    def __enter__(self) -> "Share":
        _weights.protection.__enter__()
        self._before = self.share.job._scope.set(self._scope), current_share.set(self.share)
        return self.share

    def __exit__(self, *details: object) -> None:
        self.share.job._scope.reset(self._before[0])
        current_share.reset(self._before[1])
        _weights.protection.__exit__(*details)


def _as_array(gradient: torch.Tensor | None) -> Array | None:
    return None if gradient is None else gradient.to_dense().numpy(force=True)


def _run_hooks(source: Source, gradient: Array, retains: bool) -> list[Any]:
    return [_as_array(_hooks.run(source.hooks, torch.from_numpy(gradient)))]


def _accumulate(
    totals: dict[torch.Tensor, torch.Tensor],
    leaf: torch.Tensor,
    gradient: torch.Tensor,
    memories: set[int],
) -> None:
    """A total is laid out as its leaf is, in other memory than those before it have."""
    if (before := totals.get(leaf)) is not None:
        gradient = gradient + before if before.is_sparse else before + gradient
    if gradient.layout == leaf.layout == torch.strided:
        memory = gradient.untyped_storage().data_ptr()
        if memory in memories or gradient.stride() != leaf.stride():
            gradient = torch.empty_like(leaf).copy_(gradient)
        memories.add(memory)
    totals[leaf] = gradient


class Share:
    def __init__(self, runtime: Runtime, context_id: int) -> None:
        self.id = context_id
        self.gradients: dict[torch.Tensor, torch.Tensor] = {}
        self.lookups: dict[object, list[Any]] = {}  # each table's, until it is stepped
        self.opening_scope: _core.Scope | None = None  # while it is open, on the node that did
        self._interruption: BaseException | None = None  # such as Ctrl-C, in the middle of a pass
        self.job = runtime.job
        self._lock = threading.RLock()
        self._own_pass = threading.Lock()  # since passes share what waits in a segment
        self._sources: dict[tuple[Node, int], Source] = {}
        self._segments: dict[frozenset[Source], _Segment] = {}
        self._segment_of: dict[Node, _Segment] = {}
        self._end: _core.Handle | None = None  # the op that every segment leads to
        self.followers: dict[Follower, object] = {}  # each with what it needs to stay alive
        # For the end of the pass that is running:
        self._due: set[Follower] = set()
        self._unhooked: dict[torch.Tensor, torch.Tensor] = {}

    def entered(self, scope: _core.Scope) -> _Within:
        return _Within(self, scope)

    def receive(self, elements: Any) -> torch.Tensor:
        tensor = arrival(elements)
        edge = get_gradient_edge(tensor)
        source = Source(
            edge, _hooks.table_of(tensor), elements.base, frozenset([edge.node]), False, False
        )
        self._sources[edge.node, 0] = source
        return tensor

    def send(self, tensor: torch.Tensor, elements: Array) -> _core.Handle:
        """The elements, as a tensor of gradwire's whose gradient goes to this one."""
        edge = get_gradient_edge(tensor)
        with self._lock:
            reach = trace_back(edge, self._sources)
            segment = self._segment_for(reach)

            def await_turn(gradient: Array, retains: bool) -> list[Any]:
                root = edge, torch.from_numpy(gradient), reach.leaves
                segment.waiting.append(root)
                return [None, _TURN]

            handle = self._record("torch.send", await_turn, [elements, segment.handle])
            if reach.nodes:
                source = Source(edge, _hooks.table_of(tensor), handle, reach.origins(), True, True)
                self._sources.setdefault((edge.node, edge.output_nr), source)
        return handle

    def go_back_from(self, roots: Iterable[torch.Tensor], retains: bool) -> None:
        segments: list[_Segment] = []
        with self._own_pass:
            try:
                for root in roots:
                    edge, one = get_gradient_edge(root), torch.ones_like(root)
                    with self._lock:
                        reach = trace_back(edge, self._sources)
                        segments.append(self._segment_for(reach))
                    segments[-1].waiting.append((edge, one, reach.leaves))
                self.job._run("backward", [segment.handle for segment in segments], retains)
            except BaseException:
                for segment in segments:
                    segment.waiting.clear()
                interruption, self._interruption = self._interruption, None
                if interruption:
                    raise interruption from None
                raise

    def _record(self, name: str, backward: Backward, args: list[Any]) -> _core.Handle:
        return self.job._scope.get().record(name, partial(self._go_back, backward), args)

    def _go_back(self, backward: Backward, scope: _core.Scope, args: list[Any]) -> Any:
        scope_before, share_before = self.job._scope.set(scope), current_share.set(None)
        try:
            if not scope.wants_details():
                return backward(*args)
            with OpSpans(scope):
                return backward(*args)
        except BaseException as error:
            if not isinstance(error, Exception):
                self._interruption = error
            scope.fail(*as_failure(error))
        finally:
            current_share.reset(share_before)
            self.job._scope.reset(scope_before)

    def _segment_for(self, reach: Reach) -> _Segment:
        key = frozenset(reach.sources)
        segment = self._segments.get(key) or self._segments.setdefault(key, self._begin(list(key)))
        for node in reach.nodes:
            other = self._segment_of.setdefault(node, segment)
            if other is not segment:
                other.overlaps = segment.overlaps = True
        return segment

    def _begin(self, sources: list[Source]) -> _Segment:
        if self._end is None:  # gradwire records only what depends on a leaf of its own
            leaf = self.job._run("require_grad", _TURN).base
            self._end = self._record("torch.finish", self._finish, [leaf])
        for source in sources:
            if not source.has_own_turn and source.hooks:
                run_hooks = partial(_run_hooks, source)
                source.handle = self._record("torch.hooks", run_hooks, [source.handle])
                source.has_own_turn = True
        segment = _Segment(sources, [source for source in sources if source.has_own_turn])
        inputs = [self._end, *(source.handle for source in sources)]
        segment.handle = self._record("torch.autograd", partial(self._run, segment), inputs)
        return segment

    def _run(self, segment: _Segment, turn: Array, retains: bool) -> list[Any]:
        waiting, segment.waiting = segment.waiting, []
        nodes = list(set().union(*(leaves for _, _, leaves in waiting)))
        leaves = [node.variable for node in nodes]
        wanted = (*(each.edge for each in segment.sources), *(GradientEdge(n, 0) for n in nodes))
        found: tuple[torch.Tensor | None, ...] = (None,) * len(wanted)
        if waiting and wanted:
            roots, gradients, _ = zip(*waiting, strict=True)
            hooks = [each.hooks for each in segment.held] + [x._backward_hooks for x in leaves]
            # It is torch.autograd.grad without the checks, which take as long as a small layer.
            terms = roots, gradients, retains or segment.overlaps, False, wanted, True
            with _weights.reading:
                found = _hooks.held_back(hooks, partial(_engine_run_backward, *terms, False))
        memories: set[int] = set()
        for leaf, gradient in zip(leaves, found[len(segment.sources) :], strict=True):
            if gradient is not None:
                totals = self._unhooked if leaf._backward_hooks else self.gradients
                _accumulate(totals, leaf, gradient, memories)
        self._due.update(
            each for each in self.followers.copy() if not each.leaves.isdisjoint(map(id, leaves))
        )
        onward = map(_as_array, found[: len(segment.sources)])
        return [_TURN if self._due or self._unhooked else None, *onward]

    def _finish(self, turn: Array, retains: bool) -> list[Any]:
        unhooked, self._unhooked = self._unhooked, {}
        due, self._due = self._due, set()
        memories: set[int] = set()
        for leaf, gradient in unhooked.items():
            _accumulate(self.gradients, leaf, _hooks.run(leaf._backward_hooks, gradient), memories)
        for follower in sorted(due, key=lambda each: each.order):
            follower.act(self)
        return [None]


def share_in(runtime: Runtime, scope: _core.Scope) -> Share | None:
    """That of the scope's context, which lasts as long as the context does here."""
    context = scope.context()
    if context is None:
        return None
    context_id = context[0] << _NUMBER_BITS | context[1]
    share = runtime.shares.get(context_id)
    if share is None:
        made = Share(runtime, context_id)
        share = runtime.shares.setdefault(context_id, made)
        if share is made:
            scope.at_context_end(partial(runtime.shares.pop, context_id, None))
    return share


def share_by_id(runtime: Runtime, context_id: int) -> Share:
    share = runtime.shares.get(context_id)
    if share is None:
        raise NotFoundError(f"Could not find autograd context with id: {context_id}")
    return share
