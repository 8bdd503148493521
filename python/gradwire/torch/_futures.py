from contextlib import suppress
from contextvars import Context
from typing import TypeVar

import torch

from .. import _core
from .._errors import Error
from ._failures import Failure
from ._graph import Share
from ._messages import unpack
from ._runtime import Runtime

T = TypeVar("T")
_Base = torch._C.Future


class CallFuture(torch.futures.Future[T]):
    """It is completed by the first to notice: a messenger thread, or one that waits for it.

    Its callbacks run there, in the autograd context of the call."""

    def __init__(self, runtime: Runtime, call: _core.Future, share: Share | None) -> None:
        _Base.__init__(self, [])
        scope = runtime.job._scope.get().nest(None, None, False) if share else None
        self._unfinished = runtime.unfinished
        self._claim = [(call, share, scope)]  # taking it from a list is atomic
        self._unfinished.add(self)
        call.when_done_in_bulk(self._finish)

    def wait(self) -> T:
        """Unlike PyTorch's own wait, this answers Ctrl-C and frees a serving thread's place."""
        for call, _, _ in self._claim.copy():
            with suppress(Error):
                call.result(None)
            # Callbacks must not run in modes that this thread happens to be in.
            if torch.is_grad_enabled() and not torch._C._is_any_autocast_enabled():
                Context().run(self._finish)
        return super().wait()

    def _finish(self) -> None:
        try:
            call, share, scope = self._claim.pop()
        except IndexError:
            return
        try:
            if share and scope:
                with share.entered(scope):
                    self._complete(call, share)
            else:
                self._complete(call, None)
        finally:
            self._unfinished.discard(self)

    def _complete(self, call: _core.Future, share: Share | None) -> None:
        try:
            outcome = unpack(call.result(None), share)
        except BaseException as error:
            self._set(Failure(error))
            if not isinstance(error, Exception):
                raise
        else:
            self._set(outcome)

    def _set(self, outcome: object) -> None:
        if isinstance(outcome, Failure):
            self._set_unwrap_func(Failure.throw)
        _Base.set_result(self, outcome)
