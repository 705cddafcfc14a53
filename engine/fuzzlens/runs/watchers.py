"""A thread that watches over some work for as long as it lasts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def watched_by(watch: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `watch` beside the block. It must return once the event that it is given is set."""
    is_over = threading.Event()
    thread = threading.Thread(target=watch, args=(is_over,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
