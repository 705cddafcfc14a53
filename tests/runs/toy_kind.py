"""All that a new kind of run needs, in one file: a run that counts."""

from functools import cached_property

from fuzzlens.cli.reporters import Reporter
from fuzzlens.errors import SettingsError
from fuzzlens.runs import Store
from fuzzlens.runs.database import transaction
from fuzzlens.runs.kinds import RunKind
from fuzzlens.runs.store import put_progress, put_status
from fuzzlens.settings.base import RunSettings


class CountSettings(RunSettings):
    up_to: int = 5

    @property
    def title(self):
        return self.name or "Count"


class CountStore(Store):
    kind = "count"

    @cached_property
    def settings(self):
        return CountSettings.from_stored(self.meta("settings"))


class CountJob:
    commit_seconds = 0

    def __init__(self, settings, steps_done):
        self._settings = settings
        self.steps_done = steps_done

    def step(self):
        if self.steps_done == self._settings.up_to:
            return "Counted."
        self.steps_done += 1
        return None

    def commit(self, store, state, reason):
        point = {
            "step": self.steps_done,
            "steps": self._settings.up_to,
            "stage": "Counting",
            "seconds": 0,
            "remaining": None,
        }
        with transaction(store.folder, write=True) as db:
            put_progress(db, [point], state={})
            put_status(db, state, reason)

    def close(self):
        pass


def build(settings, on_progress):
    check(settings)
    return CountJob(settings, steps_done=0)


def check(settings):
    if settings.up_to < 1:
        raise SettingsError("There is nothing to count.")


def rebuild(store, on_progress):
    return CountJob(store.settings, steps_done=store.last_step())


class CountReporter(Reporter):
    unit = "number"

    def gate_failure(self, limit):
        if limit is not None and self.store.last_step() > limit:
            return "Counted too far."
        return None


COUNT = RunKind(
    name="count",
    settings=CountSettings,
    store=CountStore,
    page="live",
    builder=__name__,
    reporter=f"{__name__}:CountReporter",
)
