"""Writing to a store while the device goes on with its work."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class BackgroundWriter:
    """Does commits on another thread if `overlap` is set, and otherwise at once.

    At most one is under way, so they land in order. The error of one that fails is raised by the next call.
    """

    def __init__(self, *, overlap: bool) -> None:
        self._thread = ThreadPoolExecutor(1) if overlap else None
        self._pending: Future[None] | None = None

    def write(self, commit: Callable[[], None], *, wait: bool) -> None:
        self.close()
        if wait or self._thread is None:
            commit()
        else:
            self._pending = self._thread.submit(commit)

    def close(self) -> None:
        """Wait for the write under way."""
        pending = self._pending
        self._pending = None
        if pending:
            pending.result()
