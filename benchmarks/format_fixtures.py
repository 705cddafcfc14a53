"""Store one small thing of each kind, for later versions to open: `python -m benchmarks.format_fixtures NAME`.

Run it when a format's version rises, under a new NAME. An existing fixture is never replaced.
"""

import json
import sys
import tarfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import fuzzlens
from benchmarks import ROOT, scratch_home
from fuzzlens import library
from fuzzlens.assessments.job import AssessmentJob
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import load_data
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.pictures import to_png
from fuzzlens.repair import api as repair_api
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import control, worker
from fuzzlens.runs.api import run_of
from fuzzlens.runs.catalogue import create_run, list_runs
from fuzzlens.runs.store import Store
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings import files
from fuzzlens.settings.run import RunSettings
from fuzzlens.study.settings import StudySettings
from fuzzlens.sweep.job import SweepJob
from fuzzlens.training.job import TrainingJob


def _paused(settings: RunSettings, has_begun: Callable[[Any], object] = Store.last_step) -> Store:
    store = create_run(settings)

    def pause_once_begun() -> None:
        if has_begun(store) and control.status(store).state.active:
            control.pause(store)

    worker.work(store, watch=pause_once_begun)
    return store


def _add_digits(name: str, count: int, side: int) -> str:
    """A library entry of the first test digits, by its source."""
    digits = load_data("mnist:test")
    with library.draft("data", name) as entry:
        for number, label in enumerate(np.asarray(digits.labels)[:count]):
            entry.upload(f"{label}/{number}.png", to_png(digits.images[number], side))
        entry.values["data"] = library.UPLOADS
    return entry.source


def _store_the_kinds_of_format_2(home: Path, small: dict[str, Any], audited: str) -> dict[str, Any]:
    """Returns what this version says about each."""
    sweep: dict[str, Any] = {"conditions": ["fog", "rotate"], "images": 30, "device": "cpu"}
    survey = fuzzlens.fuzz("lenet1", "mnist:test", strategy="survey", inputs=640, criteria=[], guide="nc", **small)
    survey.export(home / "findings.suite")
    scorecard = fuzzlens.scorecard("lenet1", "mnist:test", **sweep)
    diff = fuzzlens.diff("lenet1", "lenet5", "mnist:test", **sweep)
    repair = repair_api.repair(scorecard, "mnist:train", steps=2, images=8, device="cpu")
    with mock.patch.object(SweepJob, "commit_seconds", 0), mock.patch.object(AssessmentJob, "commit_seconds", 0):
        paused_scorecard = _paused(ScorecardSettings.build({"model": "lenet1", **sweep}))
        paused_diff = _paused(DiffSettings.build({"model": "lenet1", "new_model": "lenet5", **sweep}))
        assessment = _paused(
            AssessmentSettings(model="lenet1", data=audited, referee="none", images=4, seconds=1, device="cpu"),
            has_begun=lambda store: store.scorecard() and store.scorecard().last_step(),
        )
    return {
        "survey": {"run": survey.id, "sentences": survey.weaknesses.sentence.tolist()},
        "replay": {key: fuzzlens.replay(home / "findings.suite", "lenet5").summary[key] for key in ("cases", "fixed")},
        "scorecard": {"run": scorecard.id, "paused": paused_scorecard.id, "cells": scorecard.summary["cells"]},
        "diff": {"run": diff.id, "paused": paused_diff.id, "cells": diff.summary["cells"]},
        "repair": {"run": repair.id, "sentences": repair.sentences},
        "assessment": assessment.id,
    }


def _store_the_kinds_of_format_4(audited: str) -> dict[str, Any]:
    """Each finished, with what this version says about it, and again paused."""
    digits = {"model": "lenet1", "data": "mnist:test", "device": "cpu"}
    conditions = ["fog", "translate", "low_contrast", "rotate", "pixelate"]
    survey = {"strategy": "survey", "criteria": [], "guide": "nc", "seeds": 50, "budget": {"inputs": 4000}}
    kinds: dict[str, tuple[RunSettings, Callable[[Any], object], tuple[str, ...]]] = {
        "audit": (AuditSettings.build(digits | {"data": audited}), Store.last_step, ("mistakes", "sentences")),
        "focus": (
            ScorecardSettings.build(digits | {"conditions": conditions, "images": 120, "focus": True}),
            lambda store: store.last_step() >= 100,
            ("cells", "conditions"),
        ),
        "measured": (CampaignSettings.build(digits | survey), Store.last_step, ("findings", "main_weaknesses")),
    }
    expected = {}
    for name, (settings, has_begun, keys) in kinds.items():
        finished = create_run(settings)
        worker.work(finished)
        with mock.patch.object(run_of(finished).job_class(), "commit_seconds", 0):
            paused = _paused(settings, has_begun)
        summary = run_of(finished).summary
        expected[name] = {"run": finished.id, "paused": paused.id, "summary": {key: summary[key] for key in keys}}
    return expected


def _store_paused_repairs(campaign: str, scorecard: str) -> dict[str, Any]:
    """A repair by each method, paused in each of its stages, and the report of one that was never paused."""
    on_findings = {"method": "findings", "runs": [campaign], "data": "mnist:test", "epochs": 1, "fresh_inputs": 64}
    of_weakness = {"method": "weakness", "runs": [scorecard], "data": "mnist:train", "steps": 4, "images": 8}
    stages = {
        "findings": (on_findings, ["Retraining", "Running fresh campaigns"]),
        "weakness": (of_weakness, ["Training the control with AugMix", "Judging the repaired model"]),
    }
    expected = {}
    for method, (values, names) in stages.items():
        settings = RepairSettings.build({**values, "device": "cpu"})
        undisturbed = create_run(settings)
        worker.work(undisturbed)
        with mock.patch.object(TrainingJob, "commit_seconds", 0):
            paused = [_paused(settings, partial(_is_in_stage, name)).id for name in names]
        expected[method] = {"run": undisturbed.id, "paused": paused, "report": undisturbed.meta("report")}
    return expected


def _is_in_stage(stage: str, store: Store) -> bool:
    return store.last_step() > 0 and store.last_point()["stage"] == stage


def fill(home: Path) -> None:
    tiny = _add_digits("Tiny digits", 20, side=8)
    audited = _add_digits("Some digits", 260, side=28)  # an audit keeps every image
    small = {"seeds": 30, "batch_size": 64, "device": "cpu"}
    run = fuzzlens.fuzz("lenet1", "mnist:test", inputs=1000, **small)  # type: ignore[arg-type]
    run.review(run.findings.id[0], False)
    paused = _paused(CampaignSettings.build({**small, "model": "lenet1", "budget": {"inputs": 5000}}))
    for settings in (
        GeneratorSettings(data=tiny, learn_steps=2, steer_steps=2, only_layers=("logits",)),
        RepairSettings(runs=(run.id,), data="mnist:test", epochs=1, fresh_inputs=64),
        StudySettings.build({**small, "strategies": "deephunter", "criteria": "nbc", "repeats": 1, "passes": 200}),
    ):
        worker.work(create_run(settings))
    expected = _store_the_kinds_of_format_2(home, small, audited)
    expected["repairs"] = _store_paused_repairs(run.id, expected["scorecard"]["run"])
    expected["since format 4"] = _store_the_kinds_of_format_4(audited)
    (home / "settings.toml").write_text(files.to_toml(load_campaign("mnist-deephunter-attacks")), encoding="utf-8")
    expected |= {"runs": {store.id: store.kind for store in list_runs()}, "summary": run.summary, "paused": paused.id}
    (home / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    with scratch_home() as folder, chdir(folder):  # a run records the folder that it was started in
        fill(folder)
        with tarfile.open(ROOT / "tests/fixtures" / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            for path in sorted(folder.rglob("*")):
                if path.is_file() and path.suffix != ".lock" and "profiles" not in path.parts:
                    archive.add(path, path.relative_to(folder))
