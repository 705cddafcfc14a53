"""What the command line needs to know about any kind of run."""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fuzzlens.errors import SettingsError
from fuzzlens.export import junit
from fuzzlens.presentation import job_summary
from fuzzlens.runs import Store, control
from fuzzlens.runs.kinds import KINDS
from fuzzlens.runs.store import needs_newer_fuzzlens


class Position(NamedTuple):
    """What the progress bar shows. `share` is from 0 to 1."""

    activity: str
    share: float
    detail: str


class Reporter:
    """Reports on one run.

    The defaults suit a run whose progress rows hold `step`, `steps`, `stage`, `seconds` and `remaining`.
    """

    unit = "step"  # what those rows count

    def __init__(self, store: Store) -> None:
        self.store = store

    def summary(self) -> dict[str, Any]:
        """The run's entry in `fuzzlens runs --json`. It has at least `run`, `kind`, `state`, `name` and `reason`."""
        return job_summary.position(self.store)

    def result(self) -> dict[str, Any]:
        """What `--json` prints when a command has worked on the run."""
        return self.summary()

    def warnings(self) -> list[str]:
        """What is doubtful about the run's results, a sentence each."""
        return self.store.setup_warnings()

    def notes(self) -> list[str]:
        """Warnings and advice, for standard error."""
        return self.warnings()

    def print_result(self) -> None:
        """Print what a command without `--json` ends with."""
        outcome = job_summary.outcome_sentence(control.status(self.store), self.store.last_point(), self.unit)
        print(f"Run {self.store.id}: {outcome}")

    def current_position(self) -> Position:
        """The `position`, unless the job says itself how far it is, as a referee does after a search."""
        status = control.status(self.store)
        if status.share is None:
            return self.position()
        activity, _, detail = status.reason.partition(": ")
        return Position(activity, status.share, f"{detail}. Ctrl-C pauses, and keeps every verdict so far.")

    def position(self) -> Position:
        """How far the run had come at its last commit."""
        point = self.store.last_point()
        activity = control.status(self.store).reason.rstrip(".") or point["stage"]
        time_left = ""
        if point["remaining"]:
            time_left = f"about {job_summary.duration(point['remaining'])} left"
        step, steps = job_summary.steps_shown(point)
        return Position(activity, step / steps, time_left)

    def gate_failure(self, limit: int | None) -> str | None:
        """Why the run should fail a user's CI, or None. `limit` is the number that they allow, if they gave one."""
        return None

    def checks(self) -> list[junit.GateCheck]:
        """What the run's JUnit file lists."""
        return []

    def export(self, path: Path, verdict: str | None) -> None:
        """Write the run's results to a file, and say so."""
        raise SettingsError(f"Run {self.store.id} is a {self.store.kind}, which has nothing to export. Choose another.")


class UnknownKindReporter(Reporter):
    """Reports on a run that a newer FuzzLens made, from what every kind of run stores."""

    def warnings(self) -> list[str]:
        return [str(needs_newer_fuzzlens(self.store))]

    def summary(self) -> dict[str, Any]:
        status = control.status(self.store)
        return {
            "run": self.store.id,
            "kind": self.store.kind,
            "state": status.state.value,
            "name": self.store.kind,
            "reason": status.reason,
        }

    def export(self, path: Path, verdict: str | None) -> None:
        raise needs_newer_fuzzlens(self.store)


def reporter_for(store: Store) -> Reporter:
    if store.kind not in KINDS:
        return UnknownKindReporter(store)
    reporter_class = pkgutil.resolve_name(KINDS[store.kind].reporter)
    return reporter_class(store)


def junit_writer(path: Path | None) -> Callable[[Store], None] | None:
    """What writes a run's JUnit file when the run ends. The place is tried now, so that no long run ends in vain."""
    if path is None:
        return None
    junit.write_placeholder(path)
    return lambda store: junit.write(reporter_for(store).checks(), path)
