import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist

from ..._errors import InvalidError
from ..._groups import Group
from .. import _runtime
from .._graph import Share, current_share

Gradients = list[torch.Tensor | None]

# They tune or repair what PyTorch's does. This one needs none of them.
_IGNORED = frozenset(
    "bucket_cap_mb find_unused_parameters check_reduction gradient_as_bucket_view static_graph "
    "output_device dim".split()
)
_DENSE, _SPARSE = 0, 1


def _group_for(given: Any) -> Group:
    runtime = _runtime.current()
    if isinstance(given, Group):
        return given
    if isinstance(given, Sequence):
        return runtime.job.group([runtime.node_of(worker) for worker in given])
    if not (dist.is_available() and dist.is_initialized()):
        return runtime.job.group()
    names = [""] * dist.get_world_size(given)
    dist.all_gather_object(names, runtime.job.name, given)
    return runtime.job.group(names)


def _wire_type(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype == torch.float64 else torch.float32


class DistributedDataParallel(torch.nn.Module):
    """Averages a module's gradients over a group, in a context's pass and in a plain one.

    `process_group` is PyTorch's, gradwire's, or a list of workers. By default it is PyTorch's
    default group if there is one, and otherwise all workers."""

    def __init__(
        self,
        module: torch.nn.Module,
        device_ids: Any = None,
        *,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: Any = None,
        **tuning: Any,
    ) -> None:
        super().__init__()
        if unknown := sorted(tuning.keys() - _IGNORED):
            raise TypeError(f"DistributedDataParallel does not take {', '.join(unknown)}")
        self.module = module
        self.broadcast_buffers = broadcast_buffers
        self.require_backward_grad_sync = True
        self._learned = [each for each in self.parameters() if each.requires_grad]
        if device_ids or not all(each.is_cpu and not each.is_complex() for each in self._learned):
            raise InvalidError("the module's parameters must be real numbers on the CPU")
        if not self._learned:
            raise InvalidError("the module has no parameter that requires a gradient")
        self._group = _group_for(process_group)
        self._awaits_plain_pass = False
        self._check_alike()
        if init_sync:
            self._broadcast([*self.parameters(), *self.buffers()])
        handle = weakref.ref(self)
        for parameter in self._learned:
            parameter.register_post_accumulate_grad_hook(  # type: ignore[no-untyped-call]
                lambda _: alive._note_plain_pass() if (alive := handle()) else None
            )

    def _check_alike(self) -> None:
        shapes = repr([(list(each.shape), each.dtype) for each in self._learned]).encode()
        own = torch.frombuffer(bytearray(shapes), dtype=torch.uint8).numpy()
        for name, theirs in zip(self._group.members, self._group.all_gather(own), strict=True):
            if theirs.tobytes() != shapes:
                raise InvalidError(f"{name}'s module has parameters of other shapes or types")

    def _broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        """From the first member. Through .data, so that a graph that saved one is not spoilt."""
        targets = [each.data for each in tensors if each.numel()]
        if not targets:
            return
        pieces = [each.contiguous().view(-1).view(torch.uint8) for each in targets]
        first = torch.from_numpy(self._group.broadcast(torch.cat(pieces).numpy(), root=0))
        for target, piece in zip(targets, first.split(list(map(len, pieces))), strict=True):  # type: ignore[no-untyped-call]
            target.copy_(piece.clone().view(target.dtype).view(target.shape))

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """The block's gradients add up here, and are averaged with those of the next pass."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if torch.is_grad_enabled() and self.require_backward_grad_sync:
            if self.broadcast_buffers:
                self._broadcast(self.buffers())
            if share := current_share.get():
                share.follow(self, self._learned, lambda: self._average_in(share))
            else:
                self._awaits_plain_pass = True
        return self.module(*args, **kwargs)

    def _average_in(self, share: Share) -> None:
        if not self.require_backward_grad_sync:
            return
        averages = self._average([share.gradients.get(each) for each in self._learned])
        pairs = zip(self._learned, averages, strict=True)
        share.gradients.update((each, average) for each, average in pairs if average is not None)

    def _note_plain_pass(self) -> None:
        if self._awaits_plain_pass:
            self._awaits_plain_pass = False
            torch.autograd.Variable._execution_engine.queue_callback(self._average_grads)

    def _average_grads(self) -> None:
        averages = self._average([each.grad for each in self._learned])
        for parameter, average in zip(self._learned, averages, strict=True):
            parameter.grad = average

    def _average(self, gradients: Gradients) -> Gradients:
        """One collective for all. A missing gradient counts as zeros, unless every member's is."""
        dtype = max((_wire_type(each.dtype) for each in self._learned), key=lambda t: t.itemsize)
        sizes = [each.numel() for each in self._learned]
        flat = torch.zeros(sum(sizes) + 2 * len(sizes), dtype=dtype)
        kinds = flat[sum(sizes) :].view(-1, 2)
        *pieces, _ = torch.split(flat, [*sizes, kinds.numel()])
        for index, (piece, gradient) in enumerate(zip(pieces, gradients, strict=True)):
            if gradient is not None:
                piece.view(gradient.shape).add_(gradient.detach())
                kinds[index, _SPARSE if gradient.is_sparse else _DENSE] = 1
        flat = torch.from_numpy(self._group.all_reduce(flat.numpy(), "average"))
        *pieces, counts = torch.split(flat, [*sizes, kinds.numel()])
        averages: Gradients = []
        for each, piece, had in zip(
            self._learned, pieces, counts.view(-1, 2).tolist(), strict=True
        ):
            average = piece.view(each.shape).to(each.dtype)
            if average.stride() != each.stride():
                average = torch.empty_like(each).copy_(average)
            averages.append(
                average if had[_DENSE] else average.to_sparse(1) if had[_SPARSE] else None
            )
        return averages
