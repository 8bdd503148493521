import itertools
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves

from ..._errors import InvalidError
from ..._groups import Group
from .. import _runtime
from .._graph import Follower, Share, current_share

Gradients = list[torch.Tensor | None]

# They tune or repair what PyTorch's does. This one needs none of them.
_IGNORED = frozenset(
    "bucket_cap_mb find_unused_parameters check_reduction gradient_as_bucket_view static_graph "
    "output_device dim".split()
)
_DENSE, _SPARSE = 0, 1
_made = itertools.count()  # all members make their modules in one order, and so reduce them in it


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
        self._ignored = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        parameters = self._shared(module.named_parameters())
        self._learned = [each for each in parameters if each.requires_grad]
        if device_ids or not all(each.is_cpu and not each.is_complex() for each in self._learned):
            raise InvalidError("the module's parameters must be real numbers on the CPU")
        if not self._learned:
            raise InvalidError("the module has no parameter that requires a gradient")
        self._members: Group | None = _group_for(process_group)
        self._syncs, self._averages = True, False  # as of the last forward, and the last to record
        self._has_plain_gradients = self._awaits_end_of_pass = False
        self._check_alike()
        if init_sync:
            self._broadcast(parameters + self._shared(module.named_buffers()))
        alive = weakref.proxy(self)  # since the parameters may outlive it
        self._follower: Follower | None = Follower(
            next(_made), frozenset(map(id, self._learned)), lambda share: alive._average_in(share)
        )
        hooks = [
            each.register_post_accumulate_grad_hook(lambda _: alive._note_plain_gradient())  # type: ignore[no-untyped-call]
            for each in self._learned
        ]
        weakref.finalize(self, lambda: [hook.remove() for hook in hooks])

    def __getstate__(self) -> dict[str, Any]:
        """A copy can be saved and evaluated, but is in no group."""
        return vars(self) | {"_members": None, "_follower": None, "_syncs": False}

    @property
    def _group(self) -> Group:
        if self._members is None:
            raise InvalidError("a copy is in no group: to train it, wrap its .module anew")
        return self._members

    def _shared(self, named: Iterable[tuple[str, torch.Tensor]]) -> list[torch.Tensor]:
        return [tensor for name, tensor in named if name not in self._ignored]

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
        if self._syncs and self.broadcast_buffers:  # which the last step may have changed
            self._broadcast(self._shared(self.module.named_buffers()))
        self._syncs = torch.is_grad_enabled() and self.require_backward_grad_sync
        if torch.is_grad_enabled():
            self._averages = self._syncs and bool(self._group)
            self._awaits_end_of_pass = False
        share = current_share.get()
        if share and self._follower:
            share.followers[self._follower] = self
        output = self.module(*args, **kwargs)
        if self._syncs and not share:
            # These run in the outermost pass, which a checkpointed parameter's own hook may not.
            for each in tree_leaves(output):
                if isinstance(each, torch.Tensor) and each.grad_fn:
                    each.register_hook(lambda _: self._await_end_of_pass())  # type: ignore[no-untyped-call]
        return output

    def _average_in(self, share: Share) -> None:
        if not self._averages:
            return
        averages = self._average([share.gradients.get(each) for each in self._learned])
        pairs = zip(self._learned, averages, strict=True)
        share.gradients.update((each, average) for each, average in pairs if average is not None)

    def _note_plain_gradient(self) -> None:
        if self._averages:
            self._has_plain_gradients = True
            self._await_end_of_pass()

    def _await_end_of_pass(self) -> None:
        if not self._awaits_end_of_pass:
            self._awaits_end_of_pass = True
            torch.autograd.Variable._execution_engine.queue_callback(self._average_grads)

    def _average_grads(self) -> None:
        self._awaits_end_of_pass = False
        if not self._has_plain_gradients:
            return
        self._has_plain_gradients = False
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
