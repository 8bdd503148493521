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
from . import _weights
from ._runtime import Runtime
from ._spans import OpSpans

Node = Any  # of PyTorch's graph
Backward = Callable[[Array, bool], list[Any]]

_NUMBER_BITS = 48  # of a context's id, below its opener's
_TURN = np.ones((), np.float32)  # the gradient of an op that is only to have its turn
_ANCHOR = torch.empty(0, requires_grad=True)

current_share: ContextVar["Share | None"] = ContextVar("gradwire context", default=None)


class _Arrival(torch.autograd.Function):
    """Makes a tensor that is no leaf, so that it may be changed in place."""

    @staticmethod
    def forward(ctx: Any, anchor: torch.Tensor, elements: Array) -> torch.Tensor:
        return torch.from_numpy(elements)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("this graph crosses a call: use gradwire.torch.autograd.backward")


@dataclass(eq=False)
class _Source:
    edge: GradientEdge
    handle: _core.Handle
    origins: frozenset[Node]  # all the leaves and arrivals behind it
    sent: torch.Tensor | None = None


@dataclass(eq=False)
class _Reach:
    """What lies between a tensor and its sources."""

    nodes: set[Node] = field(default_factory=set)
    leaves: set[Node] = field(default_factory=set)
    sources: set[_Source] = field(default_factory=set)

    def origins(self) -> frozenset[Node]:
        return frozenset(self.leaves).union(*(source.origins for source in self.sources))

    def is_cleanly_cut(self) -> bool:
        """PyTorch goes on through a source if anything that it is asked about lies behind it."""
        if all(source.sent is None for source in self.sources):
            return True
        apart = len(self.leaves) + sum(len(source.origins) for source in self.sources)
        return apart == len(self.origins())


@dataclass(eq=False)
class _Segment:
    sources: list[_Source]
    followers: list[_core.Handle]
    handle: _core.Handle = field(init=False)
    waiting: list[tuple[GradientEdge, torch.Tensor, set[Node]]] = field(default_factory=list)
    overlaps: bool = False  # another, which needs the same saved tensors


def _differentiate(
    roots: tuple[GradientEdge, ...],
    gradients: tuple[torch.Tensor, ...],
    sources: list[_Source],
    leaves: list[Node],
    retains: bool,
) -> tuple[torch.Tensor | None, ...]:
    """torch.autograd.grad without its checks, which take as long as a small layer does."""
    wanted = (*(source.edge for source in sources), *(GradientEdge(leaf, 0) for leaf in leaves))
    # A sent tensor's hooks are to run once, when the pass goes on from it with its whole gradient.
    tables = [source.sent._backward_hooks for source in sources if source.sent is not None]
    muted = [(table, table.copy()) for table in tables if table]
    try:
        for table, _ in muted:
            table.clear()
        with _weights.reading:
            return _engine_run_backward(
                roots, gradients, retains, False, wanted, True, accumulate_grad=False
            )
    finally:
        for table, hooks in muted:
            table.update(hooks)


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


class Share:
    def __init__(self, runtime: Runtime, context_id: int) -> None:
        self.id = context_id
        self.gradients: dict[torch.Tensor, torch.Tensor] = {}
        self.lookups: dict[object, list[Any]] = {}  # each table's, until it is stepped
        self.opening_scope: _core.Scope | None = None  # while it is open, on the node that did
        self._interruption: BaseException | None = None  # such as Ctrl-C, in the middle of a pass
        self.job = runtime.job
        self._lock = threading.RLock()
        self._anchor: _core.Handle | None = None
        self._sources: dict[tuple[Node, int], _Source] = {}
        self._segments: dict[frozenset[object], _Segment] = {}
        self._segment_of: dict[Node, _Segment] = {}
        self._followers: dict[object, tuple[set[int], _core.Handle]] = {}

    def entered(self, scope: _core.Scope) -> _Within:
        return _Within(self, scope)

    def receive(self, elements: Any) -> torch.Tensor:
        tensor: torch.Tensor = _Arrival.apply(_ANCHOR, elements)  # type: ignore[no-untyped-call]
        edge = get_gradient_edge(tensor)
        self._sources[edge.node, 0] = _Source(edge, elements.base, frozenset([edge.node]))
        return tensor

    def send(self, tensor: torch.Tensor, elements: Array) -> _core.Handle:
        """The elements, as a tensor of gradwire's whose gradient goes to this one."""
        edge = get_gradient_edge(tensor)
        with self._lock:
            reach, segment = self._place(edge)

            def await_turn(gradient: Array, retains: bool) -> list[Any]:
                segment.waiting.append((edge, torch.from_numpy(gradient), reach.leaves))
                return [None, _TURN]

            handle = self._record("torch.send", await_turn, [elements, segment.handle])
            if reach.nodes:
                source = _Source(edge, handle, reach.origins(), tensor)
                self._sources.setdefault((edge.node, edge.output_nr), source)
        return handle

    def go_back_from(self, roots: Iterable[torch.Tensor], retains: bool) -> None:
        segments = []
        try:
            with self._lock:
                for root in roots:
                    edge = get_gradient_edge(root)
                    reach, segment = self._place(edge)
                    segment.waiting.append((edge, torch.ones_like(root), reach.leaves))
                    segments.append(segment)
            self.job._run("backward", [segment.handle for segment in segments], retains)
        except BaseException:
            for segment in segments:
                segment.waiting.clear()
            interruption, self._interruption = self._interruption, None
            if interruption:
                raise interruption from None
            raise

    def follow(
        self, owner: object, leaves: Iterable[torch.Tensor], then: Callable[[], None]
    ) -> None:
        """In each pass, calls `then` once the leaves have all their gradients. It holds for the
        tensors that are sent from now on, and is set up once for an owner."""

        def take_turn(gradient: Array, retains: bool) -> list[Any]:
            then()
            return [None]

        with self._lock:
            if owner not in self._followers:
                handle = self._record("torch.all_reduce", take_turn, [self._leaf()])
                self._followers[owner] = set(map(id, leaves)), handle

    def _leaf(self) -> _core.Handle:
        """gradwire records only what depends on a leaf of its own."""
        if self._anchor is None:
            self._anchor = self.job._run("require_grad", _TURN).base
        return self._anchor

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

    def _place(self, edge: GradientEdge) -> tuple[_Reach, _Segment]:
        reach = self._trace_back(edge, stops_at_sent=True)
        if not reach.is_cleanly_cut():
            reach = self._trace_back(edge, stops_at_sent=False)
        return reach, self._segment_for(reach)

    def _trace_back(self, root: GradientEdge, stops_at_sent: bool) -> _Reach:
        reach = _Reach()
        edges = [(root.node, root.output_nr)]
        while edges:
            edge = edges.pop()
            node: Node = edge[0]
            source = self._sources.get(edge)
            if source and (stops_at_sent or source.sent is None):
                reach.sources.add(source)
            elif type(node) is torch._C._functions.AccumulateGrad:  # type: ignore[attr-defined]
                if node.variable is not _ANCHOR:  # or else it arrived in another context
                    reach.leaves.add(node)
            elif node is not None and node not in reach.nodes:
                reach.nodes.add(node)
                edges += node.next_functions
        return reach

    def _segment_for(self, reach: _Reach) -> _Segment:
        followers = [
            handle
            for followed, handle in self._followers.values()
            if any(id(leaf.variable) in followed for leaf in reach.leaves)
        ]
        key = frozenset([*reach.sources, *followers])
        segment = self._segments.get(key)
        if not segment:
            segment = _Segment(list(reach.sources), followers)
            inputs = [self._leaf(), *followers, *(source.handle for source in segment.sources)]
            segment.handle = self._record("torch.autograd", partial(self._run, segment), inputs)
            self._segments[key] = segment
        for node in reach.nodes:
            other = self._segment_of.setdefault(node, segment)
            if other is not segment:
                other.overlaps = segment.overlaps = True
        return segment

    def _run(self, segment: _Segment, turn: Array, retains: bool) -> list[Any]:
        waiting, segment.waiting = segment.waiting, []
        leaves = list(set().union(*(leaves for _, _, leaves in waiting)))
        found: tuple[torch.Tensor | None, ...] = (None,) * (len(segment.sources) + len(leaves))
        if waiting and found:
            roots, gradients, _ = zip(*waiting, strict=True)
            retains = retains or segment.overlaps
            found = _differentiate(roots, gradients, segment.sources, leaves, retains)
        self._accumulate(leaves, found[len(segment.sources) :])
        onward = map(_as_array, found[: len(segment.sources)])
        return [None, *(_TURN for _ in segment.followers), *onward]

    def _accumulate(self, leaves: list[Node], found: Iterable[torch.Tensor | None]) -> None:
        """Each gradient gets memory of its own, laid out as its leaf's is."""
        memories = set()
        for node, gradient in zip(leaves, found, strict=True):
            leaf = node.variable
            if gradient is None:
                continue
            if (before := self.gradients.get(leaf)) is not None:
                gradient = gradient + before if before.is_sparse else before + gradient
            elif gradient.layout == leaf.layout == torch.strided:
                memory = gradient.untyped_storage().data_ptr()
                if memory in memories or gradient.stride() != leaf.stride():
                    gradient = torch.empty_like(leaf).copy_(gradient)
                memories.add(memory)
            self.gradients[leaf] = gradient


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
