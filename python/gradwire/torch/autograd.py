"""In place of torch.distributed.autograd."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch

from .._errors import InvalidError
from . import _runtime
from ._graph import Share, current_share, share_by_id, share_in

__all__ = ["backward", "context", "get_gradients", "is_available"]


def is_available() -> bool:
    return True


class context:
    """`with` gives a new context's id. The block's calls carry it, and its end closes it."""

    def __enter__(self) -> int:
        self._runtime = runtime = _runtime.current()
        if current_share.get():
            raise InvalidError("Already have an autograd context id for this thread")
        self._scope = runtime.job._scope.get().open_context()
        share = share_in(runtime, self._scope)
        if not share:
            self._scope.end()  # which raises the reason
            raise InvalidError("the context could not be opened")
        share.opening_scope = self._scope
        self._within = share.entered(self._scope)
        return self._within.__enter__().id

    def __exit__(self, *details: object) -> None:
        share = self._within.share
        self._within.__exit__(*details)
        del self._within
        share.opening_scope = None
        self._runtime.shares.pop(share.id, None)
        self._scope.end()


def _within(context_id: int) -> AbstractContextManager[Share]:
    share = share_by_id(_runtime.current(), context_id)
    if share is current_share.get():
        return nullcontext(share)
    if scope := share.opening_scope:
        return share.entered(scope)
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
        share.go_back_from(roots, bool(retain_graph))


def get_gradients(context_id: int) -> dict[torch.Tensor, torch.Tensor]:
    """The context's gradients so far, of this worker's own leaves."""
    return share_by_id(_runtime.current(), context_id).gradients.copy()
