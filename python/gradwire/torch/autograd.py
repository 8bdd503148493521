"""In place of torch.distributed.autograd."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from .._errors import InvalidError
from . import _runtime
from ._graph import Share, current_share, share_by_id, share_in

__all__ = ["backward", "context", "get_gradients", "is_available"]


def is_available() -> bool:
    return True


@contextmanager
def context() -> Iterator[int]:
    """Gives a new context's id. The block's calls carry it, and it closes everywhere afterwards."""
    runtime = _runtime.current()
    if current_share.get():
        raise InvalidError("Already have an autograd context id for this thread")
    scope = runtime.job._scope.get().open_context()
    with runtime.job._within(scope):
        share = share_in(runtime, scope)
        if not share:
            scope.end()  # which raises the reason
            raise InvalidError("the context could not be opened")
        share.opening_scope = scope
        try:
            with share.entered(scope):
                yield share.id
        finally:
            share.opening_scope = None
            runtime.shares.pop(share.id, None)


@contextmanager
def _within(context_id: int) -> Iterator[Share]:
    share = share_by_id(_runtime.current(), context_id)
    if share is current_share.get():
        yield share
    elif scope := share.opening_scope:
        with share.entered(scope):
            yield share
    else:
        raise InvalidError(f"context {context_id} is not this thread's, and was not opened here")


def _check_root(root: torch.Tensor) -> None:
    if not isinstance(root, torch.Tensor):
        raise TypeError(f"a root must be a tensor, not {type(root)}")
    if not root.requires_grad:
        raise InvalidError("requires_grad not set on root")
    if root.numel() != 1 or root.is_complex():
        kind = f"{root.dtype} of {list(root.shape)}"
        raise InvalidError(f"{kind} is not a scalar, all roots need to be scalar and real")
    if root.is_leaf:
        raise InvalidError("the root does not have a valid gradient function")


def backward(context_id: int, roots: Sequence[torch.Tensor], retain_graph: bool = False) -> None:
    """Adds the roots' gradients to the context, on every worker, and returns when all have."""
    if isinstance(roots, torch.Tensor):
        raise TypeError("the roots must be a list of tensors")
    with _within(context_id) as share:
        if not roots:
            raise InvalidError("No tensors provided for gradient computation")
        for root in roots:
            _check_root(root)
        with torch.enable_grad():  # type: ignore[no-untyped-call]
            losses = [root.float() if root.dtype == torch.bfloat16 else root for root in roots]
        handles = [share.send(loss, loss.numpy(force=True)) for loss in losses]
        try:
            _runtime.current().job._run("backward", handles, bool(retain_graph))
        finally:
            interruption, share.interruption = share.interruption, None
            if interruption:
                raise interruption from None


def get_gradients(context_id: int) -> dict[torch.Tensor, torch.Tensor]:
    """The context's gradients so far, of this worker's own leaves."""
    return share_by_id(_runtime.current(), context_id).gradients.copy()
