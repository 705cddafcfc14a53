"""A progress bar for a long call, in a notebook or a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from fuzzlens import worker
from fuzzlens.runs import Store
from fuzzlens.runs.driver import Job

_DELAY_SECONDS = 1  # a quicker call shows nothing
_REDRAW_SECONDS = 0.3
_FORMAT = "{desc}: {percentage:3.0f}% {bar:20} {elapsed}{postfix}"


class ProgressBar:
    """Call it with what is being done, and the share of that which is done."""

    def __init__(self, bar: tqdm) -> None:
        self._bar = bar

    def __call__(self, activity: str, share: float, detail: str = "") -> None:
        if not self.is_shown:
            return
        self._bar.set_description_str(activity, refresh=False)
        self._bar.set_postfix_str(detail, refresh=False)
        self._bar.update(min(1, share) - self._bar.n)

    @property
    def is_shown(self) -> bool:
        return not self._bar.disable


@contextmanager
def progress_bar() -> Iterator[ProgressBar]:
    """A bar on standard error, if someone can be watching. `FUZZLENS_PROGRESS` set to 0 or 1 decides otherwise."""
    is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    is_shown = {"0": False, "1": True}.get(os.environ.get("FUZZLENS_PROGRESS", ""), is_watched)
    options = {"bar_format": _FORMAT, "delay": _DELAY_SECONDS, "mininterval": _REDRAW_SECONDS, "miniters": 0}
    with tqdm(total=1, disable=not is_shown, leave=False, **options) as bar:
        yield ProgressBar(bar)


def work(store: Store, job: Job) -> None:
    """Work on a queued run in this process, behind a progress bar."""
    with progress_bar() as bar:
        if not bar.is_shown:
            worker.work(store, job)
            return
        from fuzzlens.cli.reporters import reporter_for  # here, because it loads the whole command line

        reporter = reporter_for(store)

        def move_bar() -> None:
            position = reporter.current_position()
            bar(position.activity, position.share, position.detail)

        worker.work(store, job, watch=move_bar)
