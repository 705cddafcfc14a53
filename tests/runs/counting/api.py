from fuzzlens.errors import SettingsError
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.api import StoredRun
from fuzzlens.runs.database import transaction
from fuzzlens.runs.job import Job
from fuzzlens.runs.progress import how_far
from fuzzlens.runs.store import Store, put_progress, put_status
from fuzzlens.settings.run import RunSettings
from fuzzlens.views.junit import GateCheck
from fuzzlens.views.view import Table, View


class CountSettings(RunSettings):
    subcommand = "count"

    up_to: int = 5
    """The last number."""
    pause_at: int | None = None
    """The number at which the run asks for a pause."""


class CountStore(Store):
    kind = "count"
    settings_class = CountSettings
    unit = "number"


class CountJob(Job):
    commit_seconds = 0

    def __init__(self, settings):
        self._settings = settings
        self._has_counted = False

    @classmethod
    def build(cls, settings, objects, on_progress):
        if settings.up_to < 1:
            raise SettingsError("There is nothing to count.")
        return cls(settings)

    def step(self):
        if self.steps_done == self._settings.up_to:
            return "Counted."
        self.steps_done += 1
        self._has_counted = True
        return None

    def commit(self, store, state, reason):
        steps = self._settings.up_to
        point = {"step": self.steps_done, "steps": steps, "stage": "Counting", "seconds": 0, "remaining": None}
        with transaction(store.folder, write=True) as db:
            put_progress(db, [point], state={})
            put_status(db, state, reason)
        if state == RunState.RUNNING and self._has_counted and self.steps_done == self._settings.pause_at:
            control.pause(store)


class Count(StoredRun):
    store_class = CountStore
    page = "library"

    @staticmethod
    def job_class():
        return CountJob

    def view(self):
        rows = [(str(number), str(number**2)) for number in range(1, self.store.last_step() + 1)]
        return View("A <count>", how_far(self.store), blocks=[Table(("Number", "Square"), rows)])

    has_gate = True

    def checks(self):
        return [GateCheck.of("count", "end", "Counted too far.", has_failed=self.store.last_step() > 11)]
