"""Saying how far long work has come, and the one progress bar that shows it."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from tqdm import tqdm

from fuzzlens.text import PlainStream, for_terminal

ProgressCallback = Callable[[str, float], None]
"""A function that is told what is being done, and the share of it that is done."""

_DELAY_SECONDS = 1  # quicker work shows no bar
_REDRAW_SECONDS = 0.2
_FORMAT = "{desc}: {percentage:3.0f}% {bar:20} {elapsed}{postfix}"


def silent(activity: str, share: float) -> None:
    """A progress callback that does nothing."""


class ProgressBar:
    """A progress callback that also takes a detail. With no `bar` to move, one that `logs` prints every tenth."""

    def __init__(self, bar: tqdm, *, logs: bool) -> None:
        self._bar = bar
        self._logs = logs
        self._last_logged: tuple[str, int] | None = None
        self.is_shown = logs or not bar.disable

    def __call__(self, activity: str, share: float, detail: str = "") -> None:
        activity, detail = for_terminal(activity), for_terminal(detail)
        tenths = int(share * 10)
        if not self._bar.disable:
            self._bar.set_description_str(activity, refresh=False)
            self._bar.set_postfix_str(detail, refresh=False)
            self._bar.update(min(1, share) - self._bar.n)
        elif self._logs and self._last_logged != (activity, tenths):
            self._last_logged = (activity, tenths)
            percentage = f"{share:.0%}" if share >= 0.01 else ""  # after one stage's 100%, a 0% reads as a restart
            print(*filter(None, (activity, percentage, detail)), file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        """Print a line above the bar."""
        self._bar.write(for_terminal(text), file=sys.stderr)


@contextmanager
def progress_bar(*, in_command: bool = False) -> Iterator[ProgressBar]:
    """A bar on standard error, if someone can be watching. `FUZZLENS_PROGRESS` set to 0 or 1 decides otherwise.

    A command that nobody watches logs its progress. What a user's model prints during a command goes to standard
    error too, so that `--json` stays JSON.
    """
    is_in_notebook = not in_command and "ipykernel" in sys.modules
    is_watched = is_in_notebook or bool(sys.stderr and sys.stderr.isatty())
    is_shown = {"0": False, "1": True}.get(os.environ.get("FUZZLENS_PROGRESS", ""), is_watched)
    delay = 0 if in_command else _DELAY_SECONDS
    pace = {"delay": delay, "mininterval": _REDRAW_SECONDS, "miniters": 0}
    raw = sys.stderr.raw if isinstance(sys.stderr, PlainStream) else sys.stderr  # a bar moves the cursor
    with (
        redirect_stderr(raw),
        redirect_stdout(raw if in_command else sys.stdout),
        tqdm(desc="Loading", total=1, disable=not is_shown, leave=False, bar_format=_FORMAT, **pace) as bar,
    ):
        yield ProgressBar(bar, logs=in_command)
