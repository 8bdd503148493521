from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from . import _core
from ._errors import Error

T = TypeVar("T")


class Future(Generic[T]):
    """Work that is under way, and goes on even if this is dropped. It can be awaited."""

    __slots__ = ("_inner",)

    def __init__(self, inner: _core.Future) -> None:
        self._inner = inner

    def result(self, timeout: float | None = None) -> T:
        """Waits, and gives the value or raises the error. A timeout leaves the work running."""
        value: T = self._inner.result(timeout)
        return value

    def done(self) -> bool:
        return self._inner.done()

    def cancel(self) -> None:
        """Fails it at once, unless it is done. A function that has begun sees job.cancelled()."""
        self._inner.cancel()

    def add_done_callback(self, callback: Callable[["Future[T]"], object]) -> None:
        """Callbacks take turns on a thread. One that waits holds up the rest for about 40 ms."""
        self._inner.when_done(lambda: callback(self))

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # which is slow to import, and has been by whoever awaits

        loop = asyncio.get_running_loop()
        finished = asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(finished.set)

        if not self.done():
            self._inner.when_done(wake)
            try:
                yield from finished.wait().__await__()
            except asyncio.CancelledError:
                self.cancel()
                raise
        return self.result()


class _Push(Future[None]):
    __slots__ = ("_unsettled",)

    def __init__(self, inner: _core.Future, unsettled: "set[_Push]") -> None:
        super().__init__(inner)
        self._unsettled = unsettled

    def result(self, timeout: float | None = None) -> None:
        try:
            super().result(timeout)
        finally:
            if self.done():
                self._unsettled.discard(self)

    def cancel(self) -> None:
        super().cancel()
        self._unsettled.discard(self)

    def _settle_if_applied(self) -> None:
        with suppress(Error):
            super().result()
            self._unsettled.discard(self)


class Pushes:
    """Those that are under way or have failed unseen, so that no update is lost in silence."""

    def __init__(self) -> None:
        self._unsettled: set[_Push] = set()

    def add(self, inner: _core.Future) -> Future[None]:
        push = _Push(inner, self._unsettled)
        self._unsettled.add(push)
        inner.when_done(push._settle_if_applied)
        return push

    def settle(self, timeout: float | None) -> None:
        """Waits for them all, and raises one of their errors."""
        pushes = self._unsettled.copy()
        self._unsettled.clear()
        errors = []
        for push in pushes:
            try:
                push.result(timeout)
            except Error as error:
                errors.append(error)
        if errors:
            errors[0].add_note(f"{len(errors)} of the pushes that nobody waited for failed.")
            raise errors[0]
