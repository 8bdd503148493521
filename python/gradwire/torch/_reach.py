"""Tracing a tensor back through PyTorch's graph, as far as what crossed a call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.autograd.graph import GradientEdge

from .. import _core
from .._values import Array
from ._hooks import Table

Node = Any  # of PyTorch's graph

_ANCHOR = torch.empty(0, requires_grad=True)


class _Arrival(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, anchor: torch.Tensor, elements: Array) -> torch.Tensor:
        return torch.from_numpy(elements)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("this graph crosses a call: use gradwire.torch.autograd.backward")


def arrival(elements: Array) -> torch.Tensor:
    """A tensor that needs a gradient but is no leaf, so that it may be changed in place."""
    tensor: torch.Tensor = _Arrival.apply(_ANCHOR, elements)  # type: ignore[no-untyped-call]
    return tensor


@dataclass(eq=False)
class Source:
    """A tensor that arrived or was sent, and gradwire's that stands for it."""

    edge: GradientEdge  # these two are the tensor's then, whatever is later done to it in place
    hooks: Table
    handle: _core.Handle
    origins: frozenset[Node]  # all the leaves and arrivals behind it
    was_sent: bool
    has_own_turn: bool  # in which its hooks run, so that they must not as its gradient is gathered


@dataclass(eq=False)
class Reach:
    """What lies between a tensor and its sources."""

    nodes: set[Node] = field(default_factory=set)
    leaves: set[Node] = field(default_factory=set)
    sources: set[Source] = field(default_factory=set)

    def origins(self) -> frozenset[Node]:
        return frozenset(self.leaves).union(*(source.origins for source in self.sources))

    def is_cleanly_cut(self) -> bool:
        """PyTorch goes on through a source if anything that it is asked about lies behind it."""
        if not any(source.was_sent for source in self.sources):
            return True
        apart = len(self.leaves) + sum(len(source.origins) for source in self.sources)
        return apart == len(self.origins())


Sources = Mapping[tuple[Node, int], Source]


def _walk(root: GradientEdge, sources: Sources, stops_at_sent: bool) -> Reach:
    reach = Reach()
    edges = [(root.node, root.output_nr)]
    while edges:
        edge = edges.pop()
        node: Node = edge[0]
        source = sources.get(edge)
        if source and (stops_at_sent or not source.was_sent):
            reach.sources.add(source)
        elif type(node) is torch._C._functions.AccumulateGrad:  # type: ignore[attr-defined]
            if node.variable is not _ANCHOR:  # or else it arrived in another context
                reach.leaves.add(node)
        elif node is not None and node not in reach.nodes:
            reach.nodes.add(node)
            edges += node.next_functions
    return reach


def trace_back(root: GradientEdge, sources: Sources) -> Reach:
    reach = _walk(root, sources, stops_at_sent=True)
    return reach if reach.is_cleanly_cut() else _walk(root, sources, stops_at_sent=False)
