"""A survey, a scorecard, a diff, a repair of a weakness and an assessment, each killed and each out of disk space."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from safetensors.numpy import load_file

import fuzzlens
from fuzzlens.assessments.job import AssessmentJob
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.audits.job import AuditJob
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.errors import RunError
from fuzzlens.records import RunState
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import control, database, worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.sweep.job import SweepJob
from fuzzlens.training.job import TrainingJob
from tests.assessments.helpers import save_digits
from tests.helpers import wait_for
from tests.runs.helpers import finished, held_worker, kill
from tests.scorecards.helpers import stored_answers

pytestmark = pytest.mark.slow


def settings_of(kind, data):
    shared = {"model": "lenet1", "data": data, "device": "cpu"}
    sweep = {**shared, "conditions": ["fog"], "images": 60}
    if kind == "survey":
        values = {"strategy": "survey", "seeds": 20, "batch_size": 64, "budget": {"inputs": 640}}
        return CampaignSettings.build(shared | values)
    if kind == "scorecard":
        return ScorecardSettings.build(sweep)
    if kind == "diff":
        return DiffSettings.build({**sweep, "new_model": "lenet5"})
    if kind == "audit":
        return AuditSettings.build(shared)
    if kind == "assessment":
        return AssessmentSettings.build({**shared, "images": 12, "seconds": 1})
    scorecard = finished(ScorecardSettings.build(sweep))
    return RepairSettings(runs=(scorecard.id,), data=data, method="weakness", steps=3, images=4, device="cpu")


def results(store):
    """What must not depend on the trouble. An assessment's survey has a budget of time, so it is left out."""
    if store.kind == "campaign":
        return fuzzlens.open_run(store.id).images
    if store.kind == "audit":
        summary = fuzzlens.open_audit(store.id).summary
        return np.array([repr(store.causes()), *summary["sentences"]])
    if store.kind == "repair":
        return np.concatenate([weights.ravel() for _, weights in sorted(load_file(store.product).items())])
    return stored_answers(store.scorecard() if store.kind == "assessment" else store).predictions


class FullDisk:
    """From `fill` on, no run's file can grow, except into the space of its spare file."""

    SPARE_PAGES = 64

    def __init__(self, home):
        self._runs = home / "runs"
        self._connect = sqlite3.connect
        self._pages = {}

    def fill(self):
        for file in self._runs.glob(f"*/{database.FILE}"):
            with closing(self._connect(file)) as db:
                self._pages.setdefault(file.parent, db.execute("PRAGMA page_count").fetchone()[0])

    def connect(self, name, *arguments, **options):
        db = self._connect(name, *arguments, **options)
        for folder, pages in self._pages.items():
            if folder.name in str(name):
                freed = 0 if (folder / database.SPARE).exists() else self.SPARE_PAGES
                db.execute(f"PRAGMA max_page_count = {pages + freed}")
        return db


@pytest.mark.parametrize("kind", ["survey", "scorecard", "diff", "repair", "audit", "assessment"])
def test_a_kill_and_then_a_full_disk_lose_nothing(kind, tmp_path, mnist, home, monkeypatch):
    settings = settings_of(kind, save_digits(tmp_path, mnist))
    store = create_run(settings)

    def at_work():
        return store.scorecard() if kind == "assessment" else store

    with held_worker(store, last_step=3 if kind == "assessment" else 2) as process:  # an audit comes first
        wait_for(lambda: at_work() and at_work().last_step() >= 2)
        shown = at_work().last_step()
        kill(process)
    assert control.status(store).state == RunState.INTERRUPTED
    assert at_work().last_step() >= shown

    control.requeue(store)
    disk = FullDisk(home)

    def fill_once_writing():
        if store.kind != "assessment" or control.status(store).reason == "":
            disk.fill()

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", disk.connect)
        for job in (Campaign, SweepJob, TrainingJob, AuditJob, AssessmentJob):
            patch.setattr(job, "commit_seconds", 0)
        with pytest.raises(RunError, match="disk is full"):
            worker.work(store, watch=fill_once_writing)
    assert control.status(store).state == RunState.FAILED
    assert "Free some disk space" in control.status(store).reason
    assert at_work().last_step() >= shown

    control.requeue(store)
    worker.work(store)
    assert control.status(store).state == RunState.FINISHED
    np.testing.assert_array_equal(results(store), results(finished(settings)))
