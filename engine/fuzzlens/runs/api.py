"""A stored run of any kind, as Python, the command line and the pages all use it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import tomli_w

from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.messages import Fix
from fuzzlens.progress import progress_bar
from fuzzlens.records import Fact, RunState
from fuzzlens.runs import control, outputs, worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.runs.job import Job
from fuzzlens.runs.kinds import KINDS, kind_of
from fuzzlens.runs.progress import Position, duration, steps_shown
from fuzzlens.runs.saving import saving, write_junit
from fuzzlens.runs.short_paths import shortener
from fuzzlens.runs.store import Store
from fuzzlens.settings.run import RunSettings
from fuzzlens.views.account import to_json
from fuzzlens.views.html import for_notebook, report
from fuzzlens.views.junit import GateCheck, failure_text
from fuzzlens.views.view import View

if TYPE_CHECKING:
    import pandas as pd

S = TypeVar("S", bound=Store)


class ExportFormat(NamedTuple):
    """One kind of file that a run can be saved as. `title` is for a menu."""

    title: str
    content: Callable[[], bytes]


class StoredRun(ABC, Generic[S]):
    """A run, known by its `id`. Every property reads the store afresh, and none needs the model.

    A subclass that sets `store_class` is a kind of run. The defaults suit one whose progress rows hold `step`,
    `steps`, `stage`, `seconds` and `remaining`.

    Attributes:
        page: the dashboard page that watches it.
    """

    store_class: ClassVar[type[Store]]
    page: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "store_class" in vars(cls):
            KINDS[cls.store_class.kind] = cls

    def __init__(self, store: S) -> None:
        self.store = store
        self.id = store.id

    @staticmethod
    @abstractmethod
    def job_class() -> type[Job]:
        """The class that does the work. Import it here, so that reading a run does not wait for torch."""

    # Starting, pausing and resuming

    @classmethod
    def start(cls, settings: RunSettings, objects: InMemoryInputs) -> Self:
        """Store a new run, and work on it in this process."""
        with progress_bar() as bar:
            job = worker.build(settings, bar, objects)
        run = cls(create_run(settings))
        run.work(job)
        return run

    def _resume(self, given: Collection[str], objects: InMemoryInputs) -> Self:
        """Carry on in this process. `given` are the settings for which the caller has passed something again."""
        control.require_resumable(self.store, has_objects=True)
        self._require_objects(self._objects_to_resume(), given, "resume")
        with keeping_thread_count():
            with progress_bar() as bar:
                job = worker.rebuild(self.store, bar, objects)
            control.requeue(self.store, step=job.steps_done)
            self.work(job)
        return self

    def _objects_to_resume(self) -> list[str]:
        return self.settings.object_keys

    def _require_objects(self, needed: Iterable[str], given: Collection[str], method: str) -> None:
        for key in needed:
            if key not in given:
                raise SettingsError(f"Run {self.id} was given its {key} as an object. Pass it to {method} again.")

    def work(self, job: Job, *, in_command: bool = False) -> None:
        """Work on the queued run in this process, behind a progress bar."""
        writing = nullcontext() if in_command else writing_outputs(self.store)  # a command says what it writes
        with writing, progress_bar(in_command=in_command) as bar:

            def move_bar() -> None:
                for sentence in self.news() if in_command else ():
                    bar.say(sentence)
                activity, share, detail = self.position()
                bar(activity, 1 if self.state == RunState.FINISHED else share, detail)

            bar("Starting", 0)
            worker.work(self.store, job, watch=move_bar if bar.is_shown else None, own_process=in_command)

    def stop(self) -> None:
        """End the run for good, keeping its results so far. Returns at once."""
        control.stop(self.store)

    def position(self) -> Position:
        """How far the run had come at its last commit."""
        point = self.store.last_point()
        activity = control.status(self.store).reason.rstrip(".") or point["stage"]
        step, steps = steps_shown(point)
        return Position(
            activity, step / steps, f"about {duration(point['remaining'])} left" if point["remaining"] else ""
        )

    def news(self) -> list[str]:
        """Early results that a command prints while it works, each only the first time that it is asked."""
        return []

    # Results

    @property
    def settings(self) -> Any:
        return self.store.settings

    @property
    def state(self) -> RunState:
        return control.status(self.store).state

    @property
    def tested(self) -> list[Fact]:
        """The account of what was tested: which weights, preprocessing, labels and layers, and what was left out."""
        return self.store.tested()

    @property
    def warnings(self) -> list[str]:
        """What is doubtful about the results, a sentence each."""
        return self.store.setup_warnings()

    @property
    def notes(self) -> list[str]:
        """The warnings, and any advice."""
        return self.warnings

    @property
    def listing(self) -> dict[str, Any]:
        """The run's entry in `fuzzlens runs --json`."""
        point = self.store.last_point()
        counts = {key: point.get(key, 0) for key in ("step", "steps", "seconds")}
        return {**identity(self.store), "name": self.settings.title, **counts, **to_json(self.tested, self.warnings)}

    @property
    def brief(self) -> dict[str, Any]:
        """The part of `listing` that the table of runs shows, which is quick to read."""
        return {**identity(self.store), "name": self.settings.title}

    @property
    def summary(self) -> dict[str, Any]:
        """The object that the run's command prints with `--json`."""
        return self.listing

    @abstractmethod
    def view(self) -> View:
        """What the terminal, a notebook, the report and the page show."""

    def _repr_html_(self) -> str:
        return for_notebook(self.view())

    def hints(self) -> list[str]:
        """What a command says last about where the results are."""
        address = f"/{self.page}?run={self.id}"
        return [f"See it in the dashboard at {address}, or save it with `fuzzlens export {self.id} report.html`."]

    # Its gate

    @property
    def has_gate(self) -> bool:
        """Whether the user has asked that `checks` decide the exit code."""
        return False

    def checks(self) -> list[GateCheck]:
        """What the run's own gate looks at, and its JUnit file lists. `runs.gate` makes them."""
        return []

    def gate_failure(self) -> str | None:
        """Why the run should fail a user's CI, or None."""
        return failure_text(self.checks()) if self.has_gate else None

    def limit_findings(self, limit: int, *, for_good: bool) -> None:
        """Give the run a gate of so many findings: `for_good`, or only for as long as this object lives."""
        raise SettingsError(
            f"Run {self.id} is a {self.store.kind}, and only a campaign has a limit on findings.",
            Fix("leave it out", "max_findings"),
        )

    # Files

    def write_output(self, role: str, path: Path) -> None:
        """Write one of the files that `runs.outputs` keeps for the run."""
        if role == outputs.JUNIT:
            write_junit(self.checks(), path)
        else:
            self.save(path)

    def formats(self) -> dict[str, ExportFormat]:
        """What the run can be saved as, by the file's ending."""
        return {".html": ExportFormat("Report to send", lambda: html_report(self, self.view()))}

    def export(self, path: str | os.PathLike[str]) -> None:
        """Save the results in the format that the path's ending names, such as a report in `.html`."""
        self.save(Path(path))

    def save(self, path: Path, verdict: str | None = None) -> str:
        """Like `export`, and say what was written. Only a run that has findings can filter them by `verdict`."""
        if verdict:
            raise SettingsError(
                f"Run {self.id} is a {self.store.kind}, which has no verdicts.", Fix("leave out the filter", "verdict")
            )
        content = self._format_of(path).content()
        with saving(path) as file:
            file.write(content)
        return f"Wrote {path}."

    def _format_of(self, path: Path) -> ExportFormat:
        formats = self.formats()
        if path.suffix.lower() not in formats:
            endings = ", ".join(formats)
            raise SettingsError(
                f"Cannot export a {self.store.kind} to {path.name!r}. End the name with one of {endings}."
            )
        return formats[path.suffix.lower()]


def run_of(store: Store) -> StoredRun[Any]:
    return kind_of(store)(store)


@contextmanager
def writing_outputs(store: Store) -> Iterator[None]:
    """However the block ends, bring the run's files up to date. One that cannot be written does not fail the run."""
    try:
        yield
    finally:
        with suppress(FuzzLensError):  # the run may have been deleted
            for role, path in outputs.of(store).items():
                with suppress(FuzzLensError):
                    run_of(store).write_output(role, path)


def stop_run(store: Store) -> None:
    """Stop any run, even one of a kind that only a newer FuzzLens knows."""
    if store.kind in KINDS:
        with writing_outputs(store):
            run_of(store).stop()
    else:
        control.stop(store)


def identity(store: Store) -> dict[str, Any]:
    """What can be said of any run, even of a kind that only a newer FuzzLens knows."""
    status = control.status(store)
    return {
        "run": store.id,
        "kind": store.kind,
        "state": status.state.value,
        "name": store.kind,
        "reason": status.reason,
    }


def html_report(run: StoredRun[Any], view: View) -> bytes:
    store = run.store
    settings = run.settings
    command = "" if store.in_memory else settings.command()
    versions = (store.meta("setup") or {}).get("versions", {})
    title = f"{settings.title} · run {store.id}"
    shorten = shortener(store)
    toml = tomli_w.dumps(shorten(settings.plain()))
    values = {"run": title, "facts": run.tested, "command": command, "toml": toml, "versions": versions}
    return report(view, values, shorten).encode()


def data_frame(rows: Iterable[Mapping[str, Any]], columns: Iterable[str] | None = None) -> "pd.DataFrame":
    import pandas as pd  # here, since it takes most of a second and no command needs it

    return pd.DataFrame(list(rows), columns=None if columns is None else list(columns))


@contextmanager
def keeping_thread_count() -> Iterator[None]:
    """A run resumes on as many threads as it began with. This gives the caller's own count back afterwards."""
    import torch

    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)
