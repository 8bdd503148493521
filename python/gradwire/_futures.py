from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from . import _core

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
        """All callbacks share one thread, so they must not wait."""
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
